/* The log is one LMDB table, unsynced and without LMDB's locks, since the seal has the directory
 * to itself. A key is a letter and a big-endian number:
 *
 *     'h' 0          struct broker_history
 *     'l' relay      struct broker_lease
 *     'm' sequence   the packed messages of one commit, the last of which has that sequence
 *
 * A value is a struct value_header and then those bytes. */
#include "bus/broker/log.h"

#include <endian.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/lmdb_verify.h"
#include "base/status.h"

enum {
    VERSION = 1,
    HISTORY = 'h',
    LEASE = 'l',
    MESSAGES = 'm',
    KEY_SIZE = 9,
    LIVE_PERCENT = 60, /* of the file; the rest lets LMDB find runs of free pages */
    WRITE_ATTEMPTS = 4,
    TRIM_STEP_BYTES = 256 << 10,
    EPOCH_BITS = 49 /* so that every JSON library keeps its digits */
};

struct value_header {
    uint64_t checksum, count;
};

struct record {
    char kind;
    uint64_t number;
    uint64_t count;   /* of messages */
    const char *data; /* NULL to delete the record; when read, NULL if it is damaged */
    size_t size;
};

static MDB_val key_of(char kind, uint64_t number, char bytes[KEY_SIZE])
{
    bytes[0] = kind;
    number = htobe64(number);
    memcpy(bytes + 1, &number, sizeof number);
    return (MDB_val){KEY_SIZE, bytes};
}

static uint64_t checksum(const struct record *record)
{
    return base_hash(record->data, record->size, record->number ^ (record->count << 40));
}

/* Finds the first record of this kind with at least this number. */
static bool seek(MDB_cursor *cursor, char kind, uint64_t number, struct record *record)
{
    char bytes[KEY_SIZE];
    MDB_val key = key_of(kind, number, bytes), value;
    struct value_header header;
    if (mdb_cursor_get(cursor, &key, &value, MDB_SET_RANGE) != 0 || key.mv_size != KEY_SIZE ||
        *(char *)key.mv_data != kind || value.mv_size < sizeof header)
        return false;
    memcpy(&number, (char *)key.mv_data + 1, sizeof number);
    memcpy(&header, value.mv_data, sizeof header);
    *record = (struct record){kind, be64toh(number), header.count,
                              (char *)value.mv_data + sizeof header, value.mv_size - sizeof header};
    if (checksum(record) != header.checksum)
        record->data = NULL;
    return true;
}

static MDB_cursor *begin_reading(const struct broker_log *log)
{
    MDB_txn *txn = NULL;
    MDB_cursor *cursor = NULL;
    if (mdb_txn_begin(log->env, NULL, MDB_RDONLY, &txn) == 0 &&
        mdb_cursor_open(txn, log->table, &cursor) != 0)
        mdb_txn_abort(txn);
    return cursor;
}

static void end_reading(MDB_cursor *cursor)
{
    MDB_txn *txn = mdb_cursor_txn(cursor);
    mdb_cursor_close(cursor);
    mdb_txn_abort(txn);
}

/* ---- Writing ---- */

static uint64_t used_bytes(const struct broker_log *log, MDB_txn *txn)
{
    MDB_stat pages = {0};
    mdb_stat(txn, log->table, &pages);
    return (pages.ms_branch_pages + pages.ms_leaf_pages + pages.ms_overflow_pages) * pages.ms_psize;
}

/* Never the newest record, whose key says where the log ends. */
static int trim(const struct broker_log *log, MDB_txn *txn, uint64_t keep_bytes, uint64_t *trimmed)
{
    if (used_bytes(log, txn) <= keep_bytes)
        return 0;
    MDB_cursor *cursor = NULL;
    int error = mdb_cursor_open(txn, log->table, &cursor);
    struct record oldest;
    while (!error && used_bytes(log, txn) > keep_bytes && seek(cursor, MESSAGES, 0, &oldest) &&
           oldest.number < log->newest) {
        *trimmed = oldest.number;
        error = mdb_cursor_del(cursor, 0);
    }
    return error;
}

static int store(const struct broker_log *log, MDB_txn *txn, const struct record *record)
{
    char bytes[KEY_SIZE];
    MDB_val key = key_of(record->kind, record->number, bytes);
    if (!record->data)
        return mdb_del(txn, log->table, &key, NULL);
    struct value_header header = {checksum(record), record->count};
    MDB_val value = {sizeof header + record->size, NULL};
    unsigned flags = MDB_RESERVE | (record->kind == MESSAGES ? MDB_APPEND : 0);
    int error = mdb_put(txn, log->table, &key, &value, flags);
    if (!error) {
        memcpy(value.mv_data, &header, sizeof header);
        memcpy((char *)value.mv_data + sizeof header, record->data, record->size);
    }
    return error;
}

/* One transaction: trims down to `keep_bytes`, then stores the record, if there is one. */
static int transact(struct broker_log *log, uint64_t keep_bytes, const struct record *record)
{
    MDB_txn *txn = NULL;
    int error = mdb_txn_begin(log->env, NULL, 0, &txn);
    if (error)
        return error;
    uint64_t trimmed = log->trimmed;
    error = trim(log, txn, keep_bytes, &trimmed);
    if (!error && record)
        error = store(log, txn, record);
    if (error) {
        mdb_txn_abort(txn);
        return error;
    }
    uint64_t used = used_bytes(log, txn);
    broker_seal_before_write(&log->seal);
    error = mdb_txn_commit(txn);
    if (!error) {
        log->used_bytes = used;
        log->trimmed = trimmed;
        log->newest += record ? record->count : 0;
    }
    MDB_envinfo file;
    mdb_env_info(log->env, &file);
    broker_seal_after_write(&log->seal, file.me_last_txnid, log->newest);
    return error;
}

/* In small steps, because freeing pages takes free pages. */
static void trim_half(struct broker_log *log)
{
    uint64_t goal = log->used_bytes / 2, step = 1;
    for (uint64_t before = UINT64_MAX; log->used_bytes > goal && log->used_bytes < before;) {
        before = log->used_bytes;
        transact(log, before > goal + step ? before - step : goal, NULL);
        step = step < TRIM_STEP_BYTES ? step * 8 : step;
    }
}

static tierce_status write_record(struct broker_log *log, const struct record *record)
{
    uint64_t keep_bytes = log->max_bytes / 100 * LIVE_PERCENT - record->size;
    int error = transact(log, keep_bytes, record);
    for (int attempt = 1; error && attempt < WRITE_ATTEMPTS; attempt++) {
        trim_half(log);
        error = transact(log, keep_bytes, record);
    }
    log->failing = error != 0;
    if (error)
        return base_fail(TIERCE_UNAVAILABLE, "cannot write %s: %s; is its disk full?",
                         log->seal.log_path, mdb_strerror(error));
    return TIERCE_OK;
}

static tierce_status write_history(struct broker_log *log)
{
    return write_record(log, &(struct record){HISTORY, .data = (const char *)&log->history,
                                              .size = sizeof log->history});
}

tierce_status broker_log_append(struct broker_log *log, const struct base_buffer *messages,
                                uint64_t count)
{
    return write_record(log, &(struct record){MESSAGES, log->newest + count, count, messages->data,
                                              messages->size});
}

bool broker_log_works(struct broker_log *log)
{
    return !log->failing || write_history(log) == TIERCE_OK;
}

tierce_status broker_log_put_lease(struct broker_log *log, const struct broker_lease *lease)
{
    return write_record(log, &(struct record){LEASE, lease->relay, .data = (const char *)lease,
                                              .size = sizeof *lease});
}

/* If this fails, the next broker waits once for a host that is gone. */
void broker_log_drop_lease(struct broker_log *log, uint64_t relay)
{
    transact(log, UINT64_MAX, &(struct record){LEASE, relay});
}

/* ---- Reading ---- */

bool broker_log_knows(const struct broker_log *log, struct bus_position position)
{
    if (position.epoch == log->history.epoch)
        return position.sequence <= log->newest;
    const struct bus_position *ends = log->history.ends;
    for (size_t i = 0; i < BROKER_MAX_EPOCHS && ends[i].epoch; i++)
        if (ends[i].epoch == position.epoch)
            return position.sequence <= ends[i].sequence;
    return false;
}

static tierce_status read_record(MDB_cursor *cursor, uint64_t *sequence,
                                 struct base_buffer *messages)
{
    struct record record;
    if (!seek(cursor, MESSAGES, *sequence + 1, &record) || !record.data ||
        record.number - record.count > *sequence)
        return TIERCE_NOT_FOUND;
    const char *at = record.data, *end = at + record.size;
    struct bus_message skipped;
    for (uint64_t passed = record.number - record.count; passed < *sequence; passed++)
        bus_wire_unpack(&at, end, &skipped);
    if (!base_buffer_append(messages, at, (size_t)(end - at)))
        return base_no_memory();
    *sequence = record.number;
    return TIERCE_OK;
}

tierce_status broker_log_read(struct broker_log *log, uint64_t *sequence, size_t max_bytes,
                              struct base_buffer *messages)
{
    MDB_cursor *cursor = begin_reading(log);
    if (!cursor)
        return base_no_memory();
    tierce_status status = TIERCE_OK;
    while (status == TIERCE_OK && *sequence < log->newest && messages->size < max_bytes)
        status = read_record(cursor, sequence, messages);
    end_reading(cursor);
    return status;
}

/* Copies out the first record of this kind from `number` on, which must be sound and this large. */
static bool read_struct(struct broker_log *log, char kind, uint64_t number, void *out, size_t size)
{
    MDB_cursor *cursor = begin_reading(log);
    if (!cursor)
        return false;
    struct record record;
    bool found = seek(cursor, kind, number, &record) && record.data && record.size == size;
    if (found)
        memcpy(out, record.data, size);
    end_reading(cursor);
    return found;
}

bool broker_log_next_lease(struct broker_log *log, struct broker_lease *lease)
{
    return lease->relay != UINT64_MAX &&
           read_struct(log, LEASE, lease->relay + 1, lease, sizeof *lease);
}

/* ---- Opening ---- */

static int open_file(struct broker_log *log)
{
    MDB_txn *txn = NULL;
    int error = mdb_env_create(&log->env);
    if (!error)
        error = mdb_env_set_mapsize(log->env, log->max_bytes);
    if (!error)
        error = mdb_env_open(log->env, log->seal.log_path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC,
                             0600);
    if (!error)
        error = mdb_txn_begin(log->env, NULL, MDB_RDONLY, &txn);
    if (!error)
        error = mdb_dbi_open(txn, NULL, 0, &log->table);
    mdb_txn_abort(txn);
    return error;
}

/* Finds both ends of the messages, and checks the leases and the records that may lie past the
 * seal's mark. The other records are checked when they are replayed. */
static bool survey(struct broker_log *log)
{
    MDB_cursor *cursor = begin_reading(log);
    if (!cursor)
        return false;
    bool sound = true;
    struct record record;
    for (uint64_t relay = 1; sound && relay && seek(cursor, LEASE, relay, &record);
         relay = record.number + 1)
        sound = record.data != NULL;
    if (seek(cursor, MESSAGES, 0, &record))
        log->trimmed = record.number - record.count;
    uint64_t sealed = log->seal.file->newest;
    for (uint64_t next = sealed; sound && seek(cursor, MESSAGES, next, &record);
         next = record.number + 1) {
        sound = record.data != NULL;
        log->newest = record.number;
    }
    end_reading(cursor);
    return sound && log->newest >= sealed;
}

/* Opens the log that is there, or says why not. */
static const char *resume(struct broker_log *log)
{
    const char *doubt = broker_seal_doubt(&log->seal);
    if (doubt)
        return doubt;
    struct stat file;
    if (stat(log->seal.log_path, &file) == 0 && (uint64_t)file.st_size > log->max_bytes)
        return "the log is larger than its new limit";
    uint64_t transaction = 0;
    if (base_lmdb_verify(log->seal.log_path, &transaction) != TIERCE_OK ||
        transaction < log->seal.file->transaction || open_file(log) != 0 ||
        !read_struct(log, HISTORY, 0, &log->history, sizeof log->history) ||
        log->history.version != VERSION || !survey(log))
        return "the log is damaged or of another version";
    return NULL;
}

static tierce_status start_afresh(struct broker_log *log)
{
    mdb_env_close(log->env);
    log->env = NULL;
    log->history = (struct broker_history){VERSION};
    log->trimmed = log->newest = 0;
    broker_seal_void(&log->seal);
    unlink(log->seal.log_path);
    int error = open_file(log);
    if (error)
        return base_fail(TIERCE_UNAVAILABLE, "cannot create %s: %s", log->seal.log_path,
                         mdb_strerror(error));
    return TIERCE_OK;
}

tierce_status broker_log_open(struct broker_log *log, const char *directory, uint64_t max_bytes,
                              const char **discarded)
{
    *log = (struct broker_log){.max_bytes = max_bytes, .failing = true};
    tierce_status status = broker_seal_open(&log->seal, directory);
    if (status != TIERCE_OK)
        return status;
    *discarded = resume(log);
    if (*discarded)
        status = start_afresh(log);
    if (status == TIERCE_OK)
        status = broker_seal_claim(&log->seal);
    if (status != TIERCE_OK)
        return status;

    struct broker_history *history = &log->history;
    memmove(history->ends + 1, history->ends, sizeof history->ends - sizeof *history->ends);
    history->ends[0] = broker_log_end(log);
    history->epoch = (base_random() >> (64 - EPOCH_BITS)) | 1;
    return write_history(log);
}

void broker_log_close(struct broker_log *log)
{
    bool synced = !log->failing && mdb_env_sync(log->env, true) == 0;
    mdb_env_close(log->env);
    broker_seal_close(&log->seal, synced);
}
