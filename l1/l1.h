/* L1: a bounded map from bytes to bytes in this process's memory. Reads take no lock. It knows
 * nothing of the journal: its owner judges entries through the callbacks here, which may run under
 * a lock of L1's and must not call back into it. lane.h describes the inside. */
#pragma once

#include <stdatomic.h>

#include "base/config.h"
#include "tierce.h"

struct l1;
struct l1_entry;

/* An entry's contents. */
struct l1_item {
    const void *key, *data; /* a stored item's data is NUL-terminated if it can be lent */
    size_t key_size, size;
    uint64_t born_ms, expires_ms; /* at most BASE_NEVER */
    /* The owner's own words, which it may update in place; see l1_set_plain for the first. Most
     * entries have none. An update of these, of the stamp or of the expiry is lost if the entry is
     * being moved just then. */
    _Atomic uint64_t *extra;
    size_t extra_count;
    uint8_t stamp; /* the owner's too; see l1_set_plain */
    uint64_t hash; /* for l1_put: from l1_prepare_put, or zero */
};

enum l1_cause {
    L1_KEEP,
    L1_EXPIRED,
    L1_SIZE,
    L1_INVALIDATED,
    L1_PRESSURE,
    L1_CAUSES
};

struct l1_stats {
    uint64_t entries, bytes, hits;
    uint64_t evicted[L1_CAUSES];
};

/* A limit of zero is no limit. Bytes include every overhead. */
tierce_status l1_create(enum base_policy policy, uint64_t max_entries, uint64_t max_bytes,
                        struct l1 **out);
void l1_destroy(struct l1 *l1);

/* In a forked child, before any other call. Every inherited l1 is abandoned, never touched. */
void l1_after_fork(void);

/* ---- Reading ---- */

enum l1_vectors {
    L1_NO_VECTORS,
    L1_NARROW_VECTORS,
    L1_WIDE_VECTORS
};

/* The best of hit.h that this processor can run, as one of those. Set by l1_create. */
extern _Atomic uint8_t l1_vectors __attribute__((visibility("hidden")));

enum l1_finding {
    L1_ABSENT,
    L1_PASSED_OVER, /* the key may be there, but is not a plain hit */
    L1_HIT
};

/* What a plain hit needs: this stamp and, if the entry has extra words, a first one of at least
 * `floor`. They start as 0 and UINT64_MAX. One thread at a time. A floor may fall only after a
 * clear. */
void l1_set_plain(struct l1 *l1, uint8_t stamp, uint64_t floor);
uint8_t l1_stamp(struct l1 *l1);

/* The whole of a plain hit, on an entry before its deadline that fits value's capacity. Fills in
 * data, size and age_ms, and counts the hit. */
enum l1_finding l1_hit(struct l1 *l1, const void *key, size_t key_size, uint64_t now_ms,
                       tierce_value *value);

/* Starts to fetch what a put of the key will write to, and returns its hash. Outside a read. */
uint64_t l1_prepare_put(struct l1 *l1, const void *key, size_t key_size);

/* True if the key of this hash is surely absent. Outside a read. */
bool l1_lacks(struct l1 *l1, uint64_t hash);

enum {
    L1_PREFETCH_KEYS = 32
};

/* Starts to bring up to L1_PREFETCH_KEYS entries into the processor's cache. */
void l1_prefetch(struct l1 *l1, const tierce_key *keys, size_t count);

/* An entry found between these stays readable until the end. No nesting, blocking or writing in
 * between. l1_read_begin fails only for lack of memory, on a thread's first read. */
bool l1_read_begin(void);
void l1_read_end(void);

/* Leaves no trace; l1_touch then tells the policy of a use and counts a hit. */
struct l1_entry *l1_find(struct l1 *l1, const void *key, size_t key_size, struct l1_item *item);
void l1_touch(struct l1 *l1, struct l1_entry *entry, uint8_t stamp);
void l1_set_expiry(struct l1_entry *entry, uint64_t expires_ms);

/* Keeps a large entry's data valid past l1_read_end. False for a small one: copy that. */
bool l1_lend(struct l1_entry *entry);
void l1_return(struct l1_entry *entry);

/* ---- Writing ---- */

/* Stores or replaces, evicting to make room, if `admit` (unless NULL) agrees under the lock that
 * l1_remove takes for this key and that l1_clear takes too; else TIERCE_OVERTAKEN, with nothing
 * changed. Any other failure removes the older entry. */
tierce_status l1_put(struct l1 *l1, const struct l1_item *item, bool (*admit)(void *arg),
                     void *arg);

/* Always takes the key's lock, even if the key is absent. */
bool l1_remove(struct l1 *l1, const void *key, size_t key_size, enum l1_cause cause);

/* Brings the deadline forward to `expires_ms`, under the key's lock. */
void l1_expire(struct l1 *l1, const void *key, size_t key_size, uint64_t expires_ms);

/* Takes constant time and cannot fail; later writes and l1_maintain reclaim the memory. */
void l1_clear(struct l1 *l1, enum l1_cause cause);

/* ---- Upkeep. None of these holds a lock for long. ---- */

enum {
    L1_MAX_HEAT = 15
};

/* Shows `visit` about `budget` entries and evicts those for which it gives a cause. *cursor starts
 * at 0, and is 0 again after a whole pass, which shows each lasting entry once (or twice, if it
 * moved as it was evicted), and each put admitted before the pass. Returns the number evicted.
 * `heat` is higher for an entry that the policy values more. */
size_t l1_scan(struct l1 *l1, uint64_t *cursor, size_t budget,
               enum l1_cause (*visit)(void *arg, const struct l1_item *item, unsigned heat),
               void *arg);

/* Only from `visit`, for the item that it is shown: brings the deadline forward. */
void l1_hasten(const struct l1_item *item, uint64_t expires_ms);

/* Evicts in the policy's order down to `max_entries`. Returns the number evicted. */
size_t l1_shrink(struct l1 *l1, uint64_t max_entries, enum l1_cause cause);

/* New limits, evicting down to them. */
void l1_set_limits(struct l1 *l1, uint64_t max_entries, uint64_t max_bytes, enum l1_cause cause);

/* One bounded step of reclaiming memory and returning it to the system. True if there is more. */
bool l1_maintain(struct l1 *l1);

void l1_get_stats(struct l1 *l1, struct l1_stats *stats);
