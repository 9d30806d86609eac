/* Reads. Each borrows one of the process's reusable read transactions, copies the record out and
 * gives it back. A thread keeps to the one it last found free, so threads do not share memory. */
#include <errno.h>

#include "base/clock.h"
#include "base/hash.h"
#include "l2/internal.h"

static _Thread_local unsigned usual_reader;

static int take_slot(struct l2 *l2, struct l2_reader *reader)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int error = EBUSY;
    if (base_gate_enter(&l2->shared->table_gate, L2_PATIENCE_MS)) {
        error = mdb_txn_begin(l2->files->env, NULL, MDB_RDONLY, &reader->txn);
        if (error == MDB_READERS_FULL && !mdb_reader_check(l2->files->env, NULL))
            error = mdb_txn_begin(l2->files->env, NULL, MDB_RDONLY, &reader->txn);
        base_gate_leave(&l2->shared->table_gate);
    }
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}

/* LMDB copies a snapshot's root from a meta page that the second commit after it overwrites. So a
 * snapshot is sure to be whole only if the first of those had not ended when it was taken. */
static int take_snapshot(struct l2 *l2, struct l2_reader *reader)
{
    int error = reader->txn ? mdb_txn_renew(reader->txn) : take_slot(l2, reader);
    for (int tries = 0; !error && l2->shared->committed > mdb_txn_id(reader->txn); tries++) {
        mdb_txn_reset(reader->txn);
        error = tries < 100 ? mdb_txn_renew(reader->txn) : EBUSY;
    }
    return error;
}

static int begin_read(struct l2 *l2, struct l2_reader **out)
{
    unsigned first = usual_reader;
    for (unsigned i = 0; i < L2_READERS; i++) {
        if (atomic_load_explicit(&l2->shut, memory_order_relaxed))
            return ESHUTDOWN;
        unsigned index = (first + i) % L2_READERS;
        struct l2_reader *reader = &l2->readers[index];
        if (atomic_exchange_explicit(&reader->busy, true, memory_order_acquire))
            continue;
        int error = take_snapshot(l2, reader);
        if (i)
            usual_reader = error ? 0 : index;
        if (error)
            atomic_store_explicit(&reader->busy, false, memory_order_release);
        *out = reader;
        return error;
    }
    return EBUSY;
}

static tierce_status end_read(struct l2 *l2, struct l2_reader *reader, int error)
{
    tierce_status status = error ? l2_status(l2, error) : TIERCE_OK;
    mdb_txn_reset(reader->txn);
    atomic_store_explicit(&reader->busy, false, memory_order_release);
    return status;
}

/* A missing chunk is not damage: a large record is removed in several transactions. */
static int copy_chunks(struct l2 *l2, MDB_cursor *cursor, uint64_t id, const struct l2_part *part,
                       char *out)
{
    uint64_t checksum = id;
    uint64_t chunk = part->first_chunk;
    for (size_t done = 0; done < part->size; done += L2_PIECE_SIZE, chunk++) {
        MDB_val data;
        uint64_t found = chunk;
        int error = l2_seek(cursor, &found, &data, done ? MDB_NEXT : MDB_SET);
        if (error)
            return error;
        if (found != chunk || data.mv_size != base_min(part->size - done, L2_PIECE_SIZE))
            return MDB_NOTFOUND;
        memcpy(out + done, data.mv_data, data.mv_size);
        checksum = base_hash(out + done, data.mv_size, checksum);
    }
    if (checksum == part->chunks_checksum)
        return 0;
    l2->shared->damaged_records++;
    return MDB_NOTFOUND;
}

int l2_copy_part(struct l2 *l2, MDB_txn *txn, uint64_t id, const struct l2_part *part,
                 struct base_buffer *out)
{
    if (!part->chunked)
        return base_buffer_append(out, part->bytes, part->size) ? 0 : ENOMEM;
    char *bytes = base_buffer_extend(out, part->size);
    MDB_cursor *cursor;
    int error = bytes ? mdb_cursor_open(txn, l2->files->dbi, &cursor) : ENOMEM;
    if (error)
        return error;
    error = copy_chunks(l2, cursor, id, part, bytes);
    mdb_cursor_close(cursor);
    return error;
}

bool l2_decode(struct l2 *l2, uint64_t id, const MDB_val *data, struct l2_entry *entry)
{
    if (l2_entry_decode(id, data->mv_data, data->mv_size, entry))
        return true;
    l2->shared->damaged_records++;
    return false;
}

static void reset(struct base_buffer *head, struct base_buffer *value)
{
    base_buffer_reset(head);
    if (value)
        base_buffer_reset(value);
}

static int copy_record(struct l2 *l2, MDB_txn *txn, uint64_t id, const MDB_val *data,
                       struct l2_record *record, struct base_buffer *head,
                       struct base_buffer *value)
{
    struct l2_entry entry;
    if (!l2_decode(l2, id, data, &entry))
        return MDB_NOTFOUND;
    const struct l2_part *parts = entry.parts;
    int error = l2_copy_part(l2, txn, id, &parts[L2_KEY], head);
    if (!error && parts[L2_TAGS].size)
        error = l2_copy_part(l2, txn, id, &parts[L2_TAGS], head);
    if (!error && value)
        error = l2_copy_part(l2, txn, id, &parts[L2_VALUE], value);
    if (error) {
        reset(head, value);
        return error;
    }
    *record = (struct l2_record){.terms = entry.terms,
                                 .key = head->data,
                                 .tags = head->data + parts[L2_KEY].size,
                                 .data = value ? value->data : NULL,
                                 .key_size = parts[L2_KEY].size,
                                 .tags_size = parts[L2_TAGS].size,
                                 .size = parts[L2_VALUE].size};
    return 0;
}

static int find(const struct l2 *l2, MDB_txn *txn, uint64_t id, MDB_val *data)
{
    MDB_val key = {sizeof id, &id};
    return id < L2_FIRST_ID ? MDB_NOTFOUND : mdb_get(txn, l2->files->dbi, &key, data);
}

tierce_status l2_get(struct l2 *l2, uint64_t id, struct l2_record *record, struct base_buffer *head,
                     struct base_buffer *value)
{
    reset(head, value);
    struct l2_reader *reader;
    int error = begin_read(l2, &reader);
    if (error)
        return l2_status(l2, error);
    MDB_val data;
    error = find(l2, reader->txn, id, &data);
    if (!error)
        error = copy_record(l2, reader->txn, id, &data, record, head, value);
    return end_read(l2, reader, error);
}

tierce_status l2_next(struct l2 *l2, uint64_t *id, struct l2_record *record,
                      struct base_buffer *head, struct base_buffer *value)
{
    reset(head, value);
    struct l2_reader *reader;
    int error = begin_read(l2, &reader);
    if (error)
        return l2_status(l2, error);
    MDB_cursor *cursor;
    error = mdb_cursor_open(reader->txn, l2->files->dbi, &cursor);
    if (error)
        return end_read(l2, reader, error);

    MDB_val data;
    uint64_t found = base_max(*id, L2_FIRST_ID);
    for (MDB_cursor_op op = MDB_SET_RANGE; !(error = l2_seek(cursor, &found, &data, op));
         op = MDB_NEXT) {
        error = copy_record(l2, reader->txn, found, &data, record, head, value);
        if (error != MDB_NOTFOUND)
            break;
    }
    if (!error)
        *id = found;
    mdb_cursor_close(cursor);
    return end_read(l2, reader, error);
}

uint64_t l2_rank(struct l2 *l2, uint64_t id, const struct l2_terms *terms)
{
    struct l2_reader *reader;
    if (begin_read(l2, &reader))
        return 0;
    MDB_val data;
    struct l2_entry entry;
    bool found =
        !find(l2, reader->txn, id, &data) && l2_entry_parse(data.mv_data, data.mv_size, &entry);
    uint64_t rank = l2_recency_rank(l2, id, terms, found ? entry.written : 0, base_now_ms());
    end_read(l2, reader, 0);
    return rank;
}
