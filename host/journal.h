/* The journal: every change on a host, in one order.
 *
 * It is a ring of records, and a position is a count of the bytes ever written to it. A process
 * follows the ring to keep its L1 right, L2 is settled from it, and the relay sends from it.
 *
 * Beside the ring, two hashed tables hold a *mark* for each key and tag changed lately: its last
 * record's start plus one. So "has this changed since position p?" is `mark > p`, in constant
 * time. A table that runs out of room answers with an upper bound, which can cost a hit but never
 * hides a change. */
#pragma once

#include "base/hash.h"
#include "host/control.h"

enum host_record_kind {
    HOST_RECORD_KEY = 1, /* voids the key in every tier */
    HOST_RECORD_TAG,
    HOST_RECORD_PUT,    /* L2 has the key's new value; voids other copies and loads */
    HOST_RECORD_EXPIRE, /* L2 has the key's new deadline; expires other copies, voids loads */
    HOST_RECORD_DOUBT   /* L2 may have changed with no record; voids every copy */
};

enum {
    HOST_RECORD_OUTGOING = 1, /* for the other hosts too */
    HOST_RECORD_OWN_L1 = 2,   /* its author sees to its own L1 */
    HOST_RECORD_REMOTE = 4    /* it came over the bus */
};

struct host_record_head {
    uint8_t kind, flags, cache, topic_size;
    uint32_t key_size;
    uint64_t id;
    uint64_t time_ms;
    union {
        struct {
            uint32_t member, pid;
        } author;
        uint64_t sequence; /* if remote */
    };
};

struct host_record {
    struct host_record_head head;
    const void *key;   /* or tag */
    const char *topic; /* of the event behind it, if any */
};

/* Room for a record's key and topic while it is read. */
struct host_record_text {
    uint64_t words[(TIERCE_MAX_KEY_SIZE + BASE_MAX_TOPIC_SIZE) / 8 + 2];
};

/* What a key or tag is known by on this host: its cache's number, a hash, and a zero bit. */
static inline uint64_t host_id(const struct host *host, unsigned cache, const void *key,
                               size_t size)
{
    uint64_t hash = base_hash(key, size, host->control->identity.secret + cache);
    return (uint64_t)cache << 56 | hash >> 9 << 1;
}

/* Every record before this has its marks in place. */
static inline uint64_t host_head(const struct host *host)
{
    return atomic_load_explicit(&host->control->head, memory_order_acquire);
}

/* Under L2's gate, once L2 has dropped what the records before `position` cover. */
static inline void host_note_settled(struct host *host, uint64_t position)
{
    host->control->settled_bound = position;
    host->control->settled = position;
}

/* Returns the position after the record, or zero if a stopped process holds the journal. Others act
 * on it after host_pulse. */
uint64_t host_append(struct host *host, const struct host_record *record);

/* How long a process that is still there has been known to hold it. */
uint64_t host_journal_blocked_ms(struct host *host);

/* Reads the record at *position, which is before the head, and steps past it. False if the ring has
 * overwritten it. With no `text`, only the record's head is read. */
bool host_read(const struct host *host, uint64_t *position, struct host_record *record,
               struct host_record_text *text);

uint64_t host_invalidation_mark(const struct host *host, uint64_t id);
uint64_t host_put_mark(const struct host *host, uint64_t id); /* soft expiry counts */
uint64_t host_tag_mark(const struct host *host, uint64_t id);

/* The mark that records of this kind leave, if the table still has it; never a bound. Else zero. */
uint64_t host_own_mark(const struct host *host, enum host_record_kind kind, uint64_t id);

bool host_journal_is_sound(const struct host *host);
