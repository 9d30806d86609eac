/* Writes changes to the journal, whoever asked for them: a call, an event or another host. */
#pragma once

#include "core/view.h"
#include "host/journal.h"

/* Where a change comes from. */
struct core_source {
    unsigned flags;    /* HOST_RECORD_OUTGOING, HOST_RECORD_REMOTE or neither */
    uint64_t sequence; /* if remote */
    const char *topic; /* of an event, or NULL; not terminated */
    size_t topic_size;
};

/* The source of a call on this cache. */
struct core_source core_local_source(const tierce_cache *cache);

/* Appends a record, and returns the position after it. If the journal is blocked it clears the
 * cache instead, and returns zero. */
uint64_t core_record(struct core_seat *seat, unsigned cache, enum host_record_kind kind,
                     tierce_key key, const struct core_source *source);

/* Takes L2's gate. */
void core_record_expiry(struct core_seat *seat, unsigned cache, tierce_key key,
                        const struct core_source *source);

void core_clear(struct core_seat *seat, unsigned cache, const struct core_source *source);

/* Makes the records so far take effect. False if the seat is retired, so that they must be made
 * again on the next. */
bool core_announce(struct core_seat *seat, const struct core_source *source);

/* After announcing, with no lock or gate held: keeps the journal's readers within its ring. */
void core_pace(struct core_seat *seat);
