/* L2: records in LMDB, shared by a host's processes and kept under a size. It stores and checks
 * bytes; whether a record is still current is for its owner to judge. */
#pragma once

#include "base/buffer.h"
#include "tierce.h"

struct l2;

/* A record is filed under a random 64-bit id, whose top byte is its cache's number. */
enum {
    L2_CACHE_SHIFT = 56
};

enum {
    L2_ABSENT = 1, /* the origin said "not found" */
    L2_FIFO = 2,   /* reads do not keep it from eviction */
    L2_PUT = 4     /* it was put, and need not match the origin */
};

/* The part of a record that can be rewritten alone. */
struct l2_terms {
    uint64_t position, generation;
    uint64_t born_ms;
    uint64_t expires_ms;  /* the earlier of the two deadlines */
    uint64_t deadline_ms; /* the absolute one */
    uint64_t idle_ttl_ms;
    uint64_t keep_ms; /* how long past expires_ms it is still of use */
    uint32_t load_ms, flags;
};

struct l2_record {
    struct l2_terms terms;
    const void *key;
    const char *tags; /* each with its NUL, end to end */
    const void *data;
    size_t key_size, tags_size, size;
};

/* ---- Opening ---- */

enum l2_start {
    L2_JOIN,   /* other processes have it open */
    L2_CREATE, /* alone: discard any files */
    L2_RESUME  /* alone: keep the files if they are sound, else TIERCE_INVALID with the reason */
};

/* `shared` is this many bytes that every process maps, zeroed before L2_CREATE. */
size_t l2_shared_size(uint64_t max_bytes);

/* The owner keeps other processes from opening during L2_CREATE and L2_RESUME. Opening one
 * directory twice in a process is safe. */
tierce_status l2_open(const char *directory, uint64_t max_bytes, void *shared, enum l2_start start,
                      struct l2 **out);

/* Waits for calls under way and lets go of the files. Later calls give TIERCE_UNAVAILABLE. The
 * host's `last` process seals the files, which spares the next L2_RESUME from reading them. */
void l2_shut(struct l2 *l2, bool last);
void l2_free(struct l2 *l2);

/* In a forked child, before any other call. Every inherited l2 is abandoned, never touched. */
void l2_after_fork(void);

/* ---- Reading. Never blocks. ---- */

/* Copies a record out: its key and tags into *head, and its value into *value, unless that is NULL.
 * Both are reset first. A damaged record is not found. */
tierce_status l2_get(struct l2 *l2, uint64_t id, struct l2_record *record, struct base_buffer *head,
                     struct base_buffer *value);

/* As l2_get, for the first record whose id is at least *id, which it updates. */
tierce_status l2_next(struct l2 *l2, uint64_t *id, struct l2_record *record,
                      struct base_buffer *head, struct base_buffer *value);

/* Notes a use, for eviction by recency, without a transaction. */
void l2_touch(struct l2 *l2, uint64_t id);

/* Higher for a record that eviction would take later. */
uint64_t l2_rank(struct l2 *l2, uint64_t id, const struct l2_terms *terms);

/* Recency's clock, which moves with the bytes written: one l2_touch an era is enough. */
uint64_t l2_era(const struct l2 *l2);

/* Whether eviction is near enough for uses to be worth noting. */
bool l2_is_filling(const struct l2 *l2);

/* ---- Writing ---- */

/* The host's write gate, waited for briefly. *inherited says that its last holder died inside. The
 * calls below need it, on the same thread. */
tierce_status l2_lock(struct l2 *l2, bool *inherited);
void l2_unlock(struct l2 *l2);

/* These join one transaction, begun on demand. After any failure but TIERCE_NOT_FOUND and
 * TIERCE_TOO_LARGE (a record that could never fit), l2_commit fails too. l2_put evicts as needed.
 */
tierce_status l2_put(struct l2 *l2, uint64_t id, const struct l2_record *record);
tierce_status l2_get_terms(struct l2 *l2, uint64_t id, struct l2_terms *terms);
tierce_status l2_set_terms(struct l2 *l2, uint64_t id, const struct l2_terms *terms);

/* Deletes the record if its position is before `position`; TIERCE_OK either way. A delete, like an
 * eviction, may take effect before l2_commit, and even if that fails. */
tierce_status l2_delete(struct l2 *l2, uint64_t id, uint64_t position);

/* Ends the transaction, with all of it done or none. l2_unlock abandons one that is still open. */
tierce_status l2_commit(struct l2 *l2);

/* ---- Health ---- */

struct l2_stats {
    uint64_t entries, bytes, max_bytes, evictions, damaged_records;
};

void l2_get_stats(struct l2 *l2, struct l2_stats *stats);

/* For a timer. Clears dead readers, and fails, with the reason, if only new files will mend L2:
 * they were deleted or damaged, a stopped reader has filled the map, or a stopped writer has long
 * held the gate. */
tierce_status l2_check(struct l2 *l2);
