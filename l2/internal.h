/* What the files of l2/ share. A function that returns int gives 0 or one of LMDB's errors.
 *
 * There is one database, with integer keys:
 *
 *   0             the label: format version and the file's random id
 *   1 .. 2^56-1   chunks, numbered in the order of writing
 *   2^56 ..       entries (record.h), cache after cache
 *
 * Lock order: the write gate or the registry's mutex, then the table gate. */
#pragma once

#include <lmdb.h>
#include <string.h>
#include <sys/stat.h>

#include "base/gate.h"
#include "base/util.h"
#include "l2/record.h"

#define L2_LABEL_ID UINT64_C(0)
#define L2_FIRST_ID (UINT64_C(1) << L2_CACHE_SHIFT)

enum {
    L2_CACHES = 256,
    L2_READERS = 256, /* threads of one process that can be inside a read at once */
    L2_PATIENCE_MS = 100,
    L2_BUCKET_WORDS = 4,
    L2_PINNED = -1 /* an error beside LMDB's: a reader of an old snapshot holds the free pages */
};

/* Totals as of one transaction. They are kept outside the file, so they cost no dirty page, and a
 * file that has gone back in time, in whole or part, disagrees with them. */
struct l2_ledger {
    uint64_t txn_id;
    uint64_t entries, evictions;
    uint64_t weight; /* the sum of l2_weight */
    uint64_t digest; /* the sum of l2_entry_digest */
    uint64_t clock;  /* weight ever written */
    uint64_t next_chunk;
    uint64_t checksum;
};

struct l2_inode {
    uint64_t device, number;
};

struct l2_shared {
    /* Set by the first to open. */
    uint64_t file_id, file_bytes;
    struct l2_inode data, lock;
    _Atomic uint64_t seal; /* zero unless the last to leave vouched for the file */

    _Alignas(BASE_CACHE_LINE) _Atomic uint64_t era;
    _Atomic int fault; /* an error that only new files will mend */

    /* Published by each commit. */
    _Alignas(BASE_CACHE_LINE) _Atomic uint64_t committed; /* may lag by one, after a kill */
    _Atomic uint64_t entries, bytes, evictions;

    /* LMDB waits for its reader table without a time limit, so this gate stands in front. */
    _Alignas(BASE_CACHE_LINE) struct base_gate table_gate;
    _Atomic uint64_t damaged_records;
    _Atomic uint64_t pinned_txn_id, pinned_since_ms; /* a reader that a writer gave up on */

    _Alignas(BASE_CACHE_LINE) struct base_gate gate; /* Guards the fields down to `recency`. */
    struct l2_ledger ledgers[2];                     /* by the parity of the transaction */
    bool orphaned; /* a holder died, and l2_lock has yet to say so */
    uint64_t sweeps, last_visited;
    uint64_t hands[L2_CACHES];  /* where each cache's sweep goes on */
    uint64_t offers[L2_CACHES]; /* the lowest rank that it is thought to hold */

    _Alignas(BASE_CACHE_LINE) _Atomic uint64_t recency[][L2_BUCKET_WORDS];
};

/* An open environment, shared by every l2 of this process that uses the same files. */
struct l2_files {
    MDB_env *env;
    MDB_dbi dbi;
    int fd;
    uint64_t file_id;
    struct l2_inode data, lock;

    /* Guarded by the registry's mutex. */
    struct l2_files *next;
    size_t users;
};

struct l2_reader {
    MDB_txn *txn; /* reset while idle; NULL until first needed */
    atomic_bool busy;
    char apart[BASE_CACHE_LINE - sizeof(MDB_txn *) - sizeof(atomic_bool)];
};

struct l2_writer {
    MDB_txn *txn; /* NULL between transactions */
    MDB_cursor *cursor;
    struct l2_ledger ledger;
    uint64_t churn; /* roughly, the pages that this transaction has replaced or freed */

    /* The transaction has more than removals, which look like evictions and so may be committed
     * early. From here on it stands or falls as one. */
    bool whole;
    struct base_buffer redo; /* the owner's uncommitted changes */
    uint64_t redo_weight;
    uint64_t uncopied_id; /* a large put that `redo` lacks */
    bool failed;
    int cancel_state;
};

struct l2 {
    struct l2_shared *shared;
    struct l2_files *files;
    char *directory, *data_path, *lock_path;
    uint64_t max_bytes, page_size, file_pages;
    uint64_t max_pages, max_weight; /* of live data; the rest is room to copy on write */
    uint64_t step_pages;            /* the churn at which removals are committed */
    uint64_t era_weight, buckets;
    uint64_t forks; /* l2_forks() at opening */
    atomic_bool shut;

    struct l2_reader readers[L2_READERS];

    atomic_uint calls;       /* under way, other than reads */
    struct l2_writer writer; /* Guarded by shared->gate. */
};

static inline uint64_t l2_id_of(const MDB_val *key)
{
    uint64_t id;
    memcpy(&id, key->mv_data, sizeof id);
    return id;
}

/* Moves the cursor by `op`, from or to *id, and sets *id to where it lands. */
static inline int l2_seek(MDB_cursor *cursor, uint64_t *id, MDB_val *data, MDB_cursor_op op)
{
    MDB_val key = {sizeof *id, id};
    int error = mdb_cursor_get(cursor, &key, data, op);
    if (!error)
        *id = l2_id_of(&key);
    return error;
}

/* ---- files.c ---- */

/* Sets l2->files, from the registry or the directory. */
tierce_status l2_files_open(struct l2 *l2, enum l2_start start);
void l2_files_close(struct l2 *l2);

/* Whether the directory still holds the files that `shared` describes. */
tierce_status l2_files_check(const struct l2 *l2);
int l2_files_put_label(const struct l2 *l2, MDB_txn *txn);
uint64_t l2_forks(void);

/* ---- open.c ---- */

/* Brackets a call that l2_shut must wait for, and that must not be cancelled. */
tierce_status l2_enter(struct l2 *l2, int *cancel_state);
void l2_leave(struct l2 *l2, int cancel_state);

/* ---- read.c ---- */

/* Appends a part to `out`. MDB_NOTFOUND if its chunks are missing or damaged. */
int l2_copy_part(struct l2 *l2, MDB_txn *txn, uint64_t id, const struct l2_part *part,
                 struct base_buffer *out);

/* As l2_entry_decode, and counts a damaged record. */
bool l2_decode(struct l2 *l2, uint64_t id, const MDB_val *data, struct l2_entry *entry);

/* ---- recency.c ---- */

uint64_t l2_recency_buckets(uint64_t max_bytes);

/* Zero for a record that is of no more use. */
uint64_t l2_recency_rank(const struct l2 *l2, uint64_t id, const struct l2_terms *terms,
                         uint64_t written, uint64_t now_ms);

/* ---- seal.c ---- */

void l2_seal(const struct l2 *l2);

/* Before the files are opened. TIERCE_INVALID, with the reason, if they must be discarded. */
tierce_status l2_judge_file(struct l2 *l2);

/* In a write transaction: MDB_CORRUPTED unless the entries are those that the ledger sums. */
int l2_check_digest(struct l2 *l2);

/* ---- store.c: under the write gate ---- */

uint64_t l2_ledger_checksum(const struct l2_shared *shared, const struct l2_ledger *ledger);

/* The bytes of the file that a record is expected to take. */
uint64_t l2_weight(const struct l2 *l2, const struct l2_entry *entry);
bool l2_lives_in_leaf(const struct l2 *l2, size_t size);

int l2_store_begin(struct l2 *l2);
int l2_store_commit(struct l2 *l2);
void l2_store_abort(struct l2 *l2);

/* Commits and begins anew, if the transaction has only removals and they make a step. */
int l2_store_step(struct l2 *l2);

/* Fails unless the transaction leaves enough free pages for its commit and the next. */
int l2_store_probe(struct l2 *l2);
uint64_t l2_store_pages(const struct l2 *l2);

/* Writes the chunks, and the entry in place of `old`, which is NULL or has no chunks. */
int l2_store_put(struct l2 *l2, uint64_t id, struct l2_entry *entry, const struct l2_entry *old);

/* Writes the entry alone. */
int l2_store_entry(struct l2 *l2, uint64_t id, struct l2_entry *entry, const struct l2_entry *old);
int l2_store_remove(struct l2 *l2, uint64_t id);

/* ---- evict.c: under the write gate ---- */

/* Evicts until live data is within both limits, or nothing is left. */
int l2_evict(struct l2 *l2, uint64_t max_weight, uint64_t max_pages);

/* ---- health.c ---- */

/* Turns an error into a status with its reason, and notes one that calls for new files. */
tierce_status l2_status(struct l2 *l2, int error);

void l2_clear_dead_readers(struct l2 *l2);

/* Waits briefly for readers of old snapshots to finish. False if one does not. */
bool l2_await_readers(struct l2 *l2);
