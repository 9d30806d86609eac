/* Whether files that earlier processes left behind can be trusted. The last to leave seals them,
 * and without a seal they are read in full. Everything here runs in a process that is alone. */
#include <inttypes.h>
#include <time.h>

#include "base/hash.h"
#include "base/lmdb_verify.h"
#include "base/status.h"
#include "l2/internal.h"

static uint64_t seal_for(const struct l2_shared *shared, const struct stat *file)
{
    uint64_t facts[] = {file->st_ino,
                        (uint64_t)file->st_size,
                        (uint64_t)file->st_mtim.tv_sec,
                        (uint64_t)file->st_mtim.tv_nsec,
                        (uint64_t)file->st_ctim.tv_sec,
                        (uint64_t)file->st_ctim.tv_nsec,
                        shared->committed};
    return base_hash(facts, sizeof facts, shared->file_id) | 1;
}

/* File times are coarse, so a write just after the seal might not change them. Putting the time of
 * modification back a little makes sure that it does. */
void l2_seal(const struct l2 *l2)
{
    struct l2_shared *shared = l2->shared;
    if (shared->fault || !base_gate_enter(&shared->gate, 0))
        return;
    MDB_envinfo info;
    struct stat file;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time(NULL) - 4}};
    if (!mdb_env_info(l2->files->env, &info) && info.me_last_txnid == shared->committed &&
        !futimens(l2->files->fd, times) && !fstat(l2->files->fd, &file))
        shared->seal = seal_for(shared, &file);
    base_gate_leave(&shared->gate);
}

/* Reads the file without LMDB, which trusts what it finds and crashes on damage. */
tierce_status l2_judge_file(struct l2 *l2)
{
    struct l2_shared *shared = l2->shared;
    struct stat file;
    if (stat(l2->data_path, &file))
        return base_fail(TIERCE_INVALID, "%s: %m", l2->data_path);
    if ((uint64_t)file.st_size != shared->file_bytes)
        return base_fail(TIERCE_INVALID, "%s has %jd bytes, not %" PRIu64, l2->data_path,
                         (intmax_t)file.st_size, shared->file_bytes);
    if (shared->seal && shared->seal != seal_for(shared, &file))
        return base_fail(TIERCE_INVALID, "%s has changed since it was closed", l2->data_path);

    uint64_t txn_id = shared->committed;
    tierce_status status = shared->seal ? TIERCE_OK : base_lmdb_verify(l2->data_path, &txn_id);
    if (status)
        return status;
    const struct l2_ledger *ledger = &shared->ledgers[txn_id % 2];
    if (shared->fault || txn_id - shared->committed > 1 || ledger->txn_id != txn_id ||
        ledger->checksum != l2_ledger_checksum(shared, ledger))
        return base_fail(TIERCE_INVALID, "%s is not as its last writer left it", l2->data_path);
    shared->committed = txn_id;
    return TIERCE_OK;
}

/* A page that an older copy of itself has replaced is sound in form, but not in sum. */
int l2_check_digest(struct l2 *l2)
{
    uint64_t digest = 0;
    uint64_t id = L2_FIRST_ID;
    MDB_val data;
    int error = l2_seek(l2->writer.cursor, &id, &data, MDB_SET_RANGE);
    for (; !error; error = l2_seek(l2->writer.cursor, &id, &data, MDB_NEXT)) {
        struct l2_entry entry;
        if (!l2_entry_parse(data.mv_data, data.mv_size, &entry))
            return MDB_CORRUPTED;
        digest += l2_entry_digest(id, &entry);
    }
    return error == MDB_NOTFOUND && digest == l2->writer.ledger.digest ? 0 : MDB_CORRUPTED;
}
