/* Opening and closing. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/status.h"
#include "l2/internal.h"

enum {
    MIN_PAGES = 48,
    MAX_PAGE_SIZE = 32768, /* LMDB's pages are the machine's, up to this */
    MAX_STEP_PAGES = 256,
    ERAS_PER_FILE = 32
};

size_t l2_shared_size(uint64_t max_bytes)
{
    return sizeof(struct l2_shared) +
           l2_recency_buckets(max_bytes) * L2_BUCKET_WORDS * sizeof(uint64_t);
}

static tierce_status set_limits(struct l2 *l2, uint64_t max_bytes)
{
    l2->max_bytes = max_bytes;
    l2->page_size = base_min((uint64_t)sysconf(_SC_PAGESIZE), MAX_PAGE_SIZE);
    l2->file_pages = max_bytes / l2->page_size;
    if (l2->file_pages < MIN_PAGES)
        return base_fail(TIERCE_UNAVAILABLE, "l2.max_size must be at least %" PRIu64 " bytes",
                         MIN_PAGES * l2->page_size);
    uint64_t spare_pages = l2->file_pages / 8 + 20;
    l2->max_pages = l2->file_pages - spare_pages;
    l2->max_weight = l2->max_pages * l2->page_size / 64 * 63;
    l2->step_pages = base_min(spare_pages / 4, MAX_STEP_PAGES);
    l2->era_weight = max_bytes / ERAS_PER_FILE;
    l2->buckets = l2_recency_buckets(max_bytes);
    return TIERCE_OK;
}

static char *path_in(const char *directory, const char *name)
{
    struct base_buffer path = {0};
    base_buffer_printf(&path, "%s/%s", directory, name);
    return path.data;
}

/* Absolute, because the process may change directory. */
static tierce_status set_paths(struct l2 *l2, const char *directory)
{
    l2->directory = realpath(directory, NULL);
    if (!l2->directory)
        return errno == ENOMEM ? base_no_memory()
                               : base_fail(TIERCE_UNAVAILABLE, "%s: %m", directory);
    l2->data_path = path_in(l2->directory, "data.mdb");
    l2->lock_path = path_in(l2->directory, "lock.mdb");
    return l2->data_path && l2->lock_path ? TIERCE_OK : base_no_memory();
}

/* Whatever is not needed to judge the files starts afresh. */
static void reset_shared(struct l2_shared *shared)
{
    base_gate_init(&shared->gate);
    base_gate_init(&shared->table_gate);
    shared->fault = 0;
    shared->orphaned = false;
    shared->damaged_records = shared->pinned_txn_id = 0;
    memset(shared->offers, 0, sizeof shared->offers);
}

static tierce_status resume(struct l2 *l2)
{
    struct l2_shared *shared = l2->shared;
    tierce_status status = l2_judge_file(l2);
    bool sealed = shared->seal;
    reset_shared(shared);
    if (status)
        return status;
    shared->seal = 0;
    status = l2_files_open(l2, L2_RESUME);
    if (status)
        return status;

    int error = l2_store_begin(l2);
    if (!error && !sealed)
        error = l2_check_digest(l2);
    if (!error) {
        shared->entries = l2->writer.ledger.entries;
        shared->evictions = l2->writer.ledger.evictions;
        shared->era = l2->writer.ledger.clock / l2->era_weight;
        shared->bytes = l2_store_pages(l2) * l2->page_size;
    }
    l2_store_abort(l2);
    if (error == MDB_CORRUPTED)
        return base_fail(TIERCE_INVALID, "%s does not hold what was written to it", l2->data_path);
    return error ? l2_status(l2, error) : TIERCE_OK;
}

static tierce_status create(struct l2 *l2)
{
    struct l2_shared *shared = l2->shared;
    reset_shared(shared);
    shared->file_id = base_random();
    shared->committed = 1; /* the label */
    shared->ledgers[1] = (struct l2_ledger){.txn_id = 1, .next_chunk = L2_LABEL_ID + 1};
    shared->ledgers[1].checksum = l2_ledger_checksum(shared, &shared->ledgers[1]);
    return l2_files_open(l2, L2_CREATE);
}

static tierce_status start_up(struct l2 *l2, enum l2_start start)
{
    uint64_t file_bytes = l2->file_pages * l2->page_size;
    if (start != L2_JOIN) {
        l2->shared->file_bytes = file_bytes;
        return start == L2_CREATE ? create(l2) : resume(l2);
    }
    if (l2->shared->file_bytes != file_bytes)
        return base_fail(TIERCE_UNAVAILABLE, "%s is in use with another l2.max_size",
                         l2->directory);
    l2->shared->seal = 0;
    return l2_files_open(l2, L2_JOIN);
}

static void destroy(struct l2 *l2)
{
    l2_shut(l2, false);
    base_buffer_free(&l2->writer.redo);
    free(l2->directory);
    free(l2->data_path);
    free(l2->lock_path);
    free(l2);
}

tierce_status l2_open(const char *directory, uint64_t max_bytes, void *shared, enum l2_start start,
                      struct l2 **out)
{
    *out = NULL;
    struct l2 *l2 = calloc(1, sizeof *l2);
    if (!l2)
        return base_no_memory();
    l2->shared = shared;
    l2->forks = l2_forks();
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    tierce_status status = set_limits(l2, max_bytes);
    if (!status)
        status = set_paths(l2, directory);
    if (!status)
        status = start_up(l2, start);
    if (status)
        destroy(l2);
    else
        *out = l2;
    pthread_setcancelstate(cancel_state, NULL);
    return status;
}

tierce_status l2_enter(struct l2 *l2, int *cancel_state)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, cancel_state);
    l2->calls++;
    if (!l2->shut)
        return TIERCE_OK;
    tierce_status status = l2_status(l2, ESHUTDOWN);
    l2_leave(l2, *cancel_state);
    return status;
}

void l2_leave(struct l2 *l2, int cancel_state)
{
    l2->calls--;
    pthread_setcancelstate(cancel_state, NULL);
}

void l2_shut(struct l2 *l2, bool last)
{
    static const struct timespec moment = {0, 50000};
    if (l2->forks != l2_forks() || atomic_exchange(&l2->shut, true) || !l2->files)
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while (l2->calls)
        nanosleep(&moment, NULL);
    for (size_t i = 0; i < L2_READERS; i++) {
        while (atomic_exchange(&l2->readers[i].busy, true))
            nanosleep(&moment, NULL);
        if (l2->readers[i].txn)
            mdb_txn_abort(l2->readers[i].txn);
    }
    if (last)
        l2_seal(l2);
    l2_files_close(l2);
    pthread_setcancelstate(cancel_state, NULL);
}

void l2_free(struct l2 *l2)
{
    if (l2 && l2->forks == l2_forks())
        destroy(l2);
}
