/* Why the sweep removed the keys that it removed lately, for people only. A key's epitaph lasts
 * until another key takes its place in the table. None of it takes a lock. */
#pragma once

#include "host/control.h"

struct host_epitaph {
    uint64_t mark;       /* of the tag's record; for an expiry, the journal's head */
    uint64_t expires_ms; /* zero if a tag removed it */
};

static inline struct host_grave *host_grave(const struct host *host, uint64_t id)
{
    return &host->control->graves[(id >> 1) % HOST_GRAVES];
}

static inline void host_write_epitaph(struct host *host, uint64_t id, struct host_epitaph epitaph)
{
    struct host_grave *grave = host_grave(host, id);
    atomic_store_explicit(&grave->mark, epitaph.mark, memory_order_relaxed);
    atomic_store_explicit(&grave->expires_ms, epitaph.expires_ms, memory_order_relaxed);
    atomic_store_explicit(&grave->check, id + epitaph.mark + epitaph.expires_ms,
                          memory_order_relaxed);
}

static inline bool host_read_epitaph(const struct host *host, uint64_t id,
                                     struct host_epitaph *epitaph)
{
    const struct host_grave *grave = host_grave(host, id);
    *epitaph = (struct host_epitaph){grave->mark, grave->expires_ms};
    return grave->check == id + epitaph->mark + epitaph->expires_ms;
}
