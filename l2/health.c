/* What can go wrong with an open L2: errors, readers that died or stopped, writers that stopped. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/status.h"
#include "l2/internal.h"

enum {
    MAX_STUCK_MS = 10000,
    MAX_PINNED_MS = 2000
};

static const char *reason_for(int error)
{
    switch (error) {
    case ESHUTDOWN:
        return "L2 is closed";
    case EBUSY:
        return "L2 is held up by a slow or stopped process";
    case L2_PINNED:
        return "L2 is full of pages that a slow or stopped reader holds";
    case MDB_MAP_FULL:
        return "L2 has no room for so much at once; raise l2.max_size";
    case MDB_BAD_TXN:
        return "an earlier part of this L2 transaction failed";
    default:
        return mdb_strerror(error);
    }
}

tierce_status l2_status(struct l2 *l2, int error)
{
    switch (error) {
    case MDB_NOTFOUND:
        return TIERCE_NOT_FOUND;
    case ENOMEM:
        return base_no_memory();
    case MDB_CORRUPTED:
    case MDB_PAGE_NOTFOUND:
    case MDB_CURSOR_FULL:
    case MDB_PAGE_FULL:
    case MDB_MAP_RESIZED:
    case MDB_BAD_RSLOT:
    case MDB_PANIC:
    case ENOTRECOVERABLE:
        l2->shared->fault = error;
        break;
    default:
        break;
    }
    return base_fail(TIERCE_UNAVAILABLE, "%s: %s", l2->directory, reason_for(error));
}

void l2_clear_dead_readers(struct l2 *l2)
{
    if (base_gate_enter(&l2->shared->table_gate, L2_PATIENCE_MS)) {
        mdb_reader_check(l2->files->env, NULL);
        base_gate_leave(&l2->shared->table_gate);
    }
}

/* LMDB shows its readers only as text. A line ends with the snapshot's id, if there is one. */
static int note_reader(const char *line, void *arg)
{
    uint64_t *oldest = arg;
    const char *last_word = strrchr(line, ' ');
    uint64_t txn_id = last_word ? strtoull(last_word, NULL, 10) : 0;
    if (txn_id)
        *oldest = base_min(*oldest, txn_id);
    return 0;
}

static uint64_t oldest_snapshot(const struct l2 *l2)
{
    uint64_t oldest = UINT64_MAX;
    mdb_reader_list(l2->files->env, note_reader, &oldest);
    return oldest;
}

/* A stopped reader costs the host one wait, not one for each write. */
bool l2_await_readers(struct l2 *l2)
{
    struct l2_shared *shared = l2->shared;
    uint64_t deadline_ms = base_real_ms() + L2_PATIENCE_MS;
    uint64_t oldest;
    while ((oldest = oldest_snapshot(l2)) < shared->committed) {
        l2_clear_dead_readers(l2);
        if (oldest_snapshot(l2) != oldest)
            continue;
        if (oldest == shared->pinned_txn_id)
            return false;
        if (base_real_ms() >= deadline_ms) {
            shared->pinned_since_ms = base_real_ms();
            shared->pinned_txn_id = oldest;
            return false;
        }
        base_gate_note_progress(&l2->shared->gate);
        nanosleep(&(struct timespec){0, 100000}, NULL);
    }
    return true;
}

/* The holder may have died since a writer last gave up on it, and that needs no new files. */
static bool is_stuck(struct l2 *l2)
{
    struct base_gate *gate = &l2->shared->gate;
    if (base_gate_stuck_ms(gate) >= MAX_STUCK_MS) {
        enum base_gate_result result = base_gate_enter(gate, 0);
        if (result == BASE_GATE_BLOCKED)
            return true;
        l2->shared->orphaned |= result == BASE_GATE_INHERITED;
        base_gate_leave(gate);
    }
    return base_gate_stuck_ms(&l2->shared->table_gate) >= MAX_STUCK_MS;
}

static tierce_status check(struct l2 *l2)
{
    struct l2_shared *shared = l2->shared;
    tierce_status status = l2_files_check(l2);
    if (status)
        return status;
    if (shared->fault)
        return base_fail(TIERCE_UNAVAILABLE, "%s is damaged: %s", l2->data_path,
                         mdb_strerror(shared->fault));
    l2_clear_dead_readers(l2);
    if (is_stuck(l2))
        return base_fail(TIERCE_UNAVAILABLE, "%s: a stopped process has blocked L2 for %d s",
                         l2->directory, MAX_STUCK_MS / 1000);
    uint64_t pinned = shared->pinned_txn_id;
    if (pinned && pinned == oldest_snapshot(l2) &&
        shared->pinned_since_ms + MAX_PINNED_MS <= base_real_ms())
        return base_fail(TIERCE_UNAVAILABLE, "%s: a stopped reader has kept L2 full for %d s",
                         l2->directory, MAX_PINNED_MS / 1000);
    return TIERCE_OK;
}

tierce_status l2_check(struct l2 *l2)
{
    int cancel_state;
    tierce_status status = l2_enter(l2, &cancel_state);
    if (status)
        return status;
    status = check(l2);
    l2_leave(l2, cancel_state);
    return status;
}

void l2_get_stats(struct l2 *l2, struct l2_stats *stats)
{
    const struct l2_shared *shared = l2->shared;
    *stats = (struct l2_stats){.entries = shared->entries,
                               .bytes = shared->bytes,
                               .max_bytes = l2->max_bytes,
                               .evictions = shared->evictions,
                               .damaged_records = shared->damaged_records};
}
