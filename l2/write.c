/* The owner's transactions, under the write gate.
 *
 * What a transaction evicts gives it no room, because LMDB keeps freed pages until after the
 * commit. So the owner's changes are noted as they are made, and a transaction that runs out of
 * pages is aborted and done again, once room has been made. */
#include <errno.h>

#include "base/status.h"
#include "l2/internal.h"

enum {
    MAX_ATTEMPTS = 16,
    SMALL_REDO_SIZE = 256 << 10
};

enum action {
    PUT,
    SET_TERMS,
    DELETE,
    COMMIT
};

/* In the redo log, a put is followed by its key, tags and value. */
struct change {
    enum action action;
    uint64_t id;
    struct l2_record record; /* a delete uses terms.position */
};

static int find(struct l2 *l2, uint64_t id, MDB_val *data)
{
    return id < L2_FIRST_ID ? MDB_NOTFOUND : l2_seek(l2->writer.cursor, &id, data, MDB_SET);
}

static int find_sound(struct l2 *l2, uint64_t id, struct l2_entry *entry)
{
    MDB_val data;
    int error = find(l2, id, &data);
    return error || l2_decode(l2, id, &data, entry) ? error : MDB_NOTFOUND;
}

static bool has_chunks(const struct l2_entry *entry)
{
    return entry->parts[L2_KEY].chunked || entry->parts[L2_TAGS].chunked ||
           entry->parts[L2_VALUE].chunked;
}

/* The entry that a put will overwrite. One with chunks is removed instead. */
static int find_replaced(struct l2 *l2, uint64_t id, struct l2_entry *old)
{
    MDB_val data;
    int error = find(l2, id, &data);
    if (error || (l2_entry_parse(data.mv_data, data.mv_size, old) && !has_chunks(old)))
        return error;
    error = l2_store_remove(l2, id);
    return error ? error : MDB_NOTFOUND;
}

static int apply_put(struct l2 *l2, uint64_t id, const struct l2_record *record)
{
    struct l2_entry entry;
    struct l2_entry old;
    l2_entry_plan(record, &entry);
    uint64_t weight = l2_weight(l2, &entry);

    /* Twice: first so that the old value's room counts, then because eviction may have taken it. */
    int error = has_chunks(&entry) ? find_replaced(l2, id, &old) : 0;
    if (!error || error == MDB_NOTFOUND)
        error = l2_evict(l2, l2->max_weight - weight, l2->max_pages - weight / l2->page_size);
    if (!error)
        error = find_replaced(l2, id, &old);
    if (!error || error == MDB_NOTFOUND)
        error = l2_store_put(l2, id, &entry, error ? NULL : &old);
    if (!error && record->size > SMALL_REDO_SIZE)
        error = l2_store_probe(l2); /* It may not be in the log, so its commit must not fail. */
    return error;
}

static int apply_terms(struct l2 *l2, uint64_t id, const struct l2_terms *terms)
{
    struct l2_entry old;
    int error = find_sound(l2, id, &old);
    if (error)
        return error;
    struct l2_entry entry = old;
    entry.terms = *terms;
    return l2_store_entry(l2, id, &entry, &old);
}

static int apply_delete(struct l2 *l2, uint64_t id, uint64_t position)
{
    MDB_val data;
    struct l2_entry entry;
    int error = find(l2, id, &data);
    if (error)
        return error;
    if (l2_decode(l2, id, &data, &entry) && entry.terms.position >= position)
        return MDB_NOTFOUND;
    return l2_store_remove(l2, id);
}

static int apply_commit(struct l2 *l2)
{
    int error = l2->writer.churn > 2 * l2->step_pages ? l2_store_probe(l2) : 0;
    return error ? error : l2_store_commit(l2);
}

/* MDB_NOTFOUND if there was nothing to change. */
static int apply(struct l2 *l2, const struct change *change)
{
    switch (change->action) {
    case PUT:
        return apply_put(l2, change->id, &change->record);
    case SET_TERMS:
        return apply_terms(l2, change->id, &change->record.terms);
    case DELETE:
        return apply_delete(l2, change->id, change->record.terms.position);
    default:
        return apply_commit(l2);
    }
}

static int note(struct l2 *l2, const struct change *change)
{
    struct base_buffer *redo = &l2->writer.redo;
    const struct l2_record *record = &change->record;
    if (record->size > SMALL_REDO_SIZE && !redo->size) {
        l2->writer.uncopied_id = change->id; /* Most likely the only change: spare it the copy. */
        return 0;
    }
    base_buffer_append(redo, change, sizeof *change);
    base_buffer_append(redo, record->key, record->key_size);
    base_buffer_append(redo, record->tags, record->tags_size);
    return base_buffer_append(redo, record->data, record->size) ? 0 : ENOMEM;
}

/* Another change follows a large put after all. */
static int note_uncopied(struct l2 *l2)
{
    struct l2_writer *writer = &l2->writer;
    struct change change = {PUT, writer->uncopied_id};
    writer->uncopied_id = 0;
    struct l2_entry entry;
    int error = find_sound(l2, change.id, &entry);
    if (!error) {
        change.record = (struct l2_record){.terms = entry.terms,
                                           .key_size = entry.parts[L2_KEY].size,
                                           .tags_size = entry.parts[L2_TAGS].size,
                                           .size = entry.parts[L2_VALUE].size};
        base_buffer_append(&writer->redo, &change, sizeof change);
    }
    for (size_t i = 0; i < L2_PARTS && !error; i++)
        error = l2_copy_part(l2, writer->txn, change.id, &entry.parts[i], &writer->redo);
    return error == MDB_NOTFOUND ? MDB_CORRUPTED : error;
}

static int redo(struct l2 *l2)
{
    const struct base_buffer *log = &l2->writer.redo;
    for (size_t at = 0; at < log->size;) {
        struct change change;
        memcpy(&change, log->data + at, sizeof change);
        struct l2_record *record = &change.record;
        record->key = log->data + at + sizeof change;
        record->tags = (const char *)record->key + record->key_size;
        record->data = record->tags + record->tags_size;
        at += sizeof change + record->key_size + record->tags_size + record->size;
        int error = apply(l2, &change);
        if (error && error != MDB_NOTFOUND)
            return error;
        base_gate_note_progress(&l2->shared->gate);
    }
    return 0;
}

/* Commits, and then commits nothing of note, after which every page freed so far can be used. */
static int release_pages(struct l2 *l2)
{
    int error = l2->writer.txn ? l2_store_commit(l2) : 0;
    if (!error)
        error = l2_await_readers(l2) ? l2_store_begin(l2) : L2_PINNED;
    if (!error)
        error = l2_files_put_label(l2, l2->writer.txn);
    l2->writer.churn++;
    if (!error)
        error = l2_store_commit(l2);
    if (!error)
        error = l2_await_readers(l2) ? l2_store_begin(l2) : L2_PINNED;
    return error;
}

/* Leaves a new transaction with the old one's changes in it, and `extra_pages` more to spare. */
static int start_over(struct l2 *l2, uint64_t extra_pages, bool *wedged)
{
    l2_store_abort(l2);
    int error = release_pages(l2);
    *wedged = error == MDB_MAP_FULL;
    if (!error && extra_pages) {
        uint64_t pages = l2_store_pages(l2);
        error = l2_evict(l2, l2->max_weight, pages - base_min(pages, extra_pages));
        if (!error)
            error = release_pages(l2);
    }
    return error ? error : redo(l2);
}

static int apply_with_room(struct l2 *l2, const struct change *change)
{
    struct l2_writer *writer = &l2->writer;
    int error = apply(l2, change);
    uint64_t extra_pages = 0;
    bool wedged = false;
    bool batch = writer->whole && writer->redo.size;
    for (int attempt = 0; error == MDB_MAP_FULL && attempt < MAX_ATTEMPTS; attempt++) {
        if (writer->uncopied_id)
            return error;
        /* A lone change, or any on its first try, may only have been held up by a reader. */
        if (batch && attempt)
            extra_pages = extra_pages ? 2 * extra_pages : l2->file_pages / 16;
        error = start_over(l2, extra_pages, &wedged);
        if (!error)
            error = apply(l2, change);
    }
    return wedged ? MDB_PANIC : error;
}

static void end_transaction(struct l2 *l2)
{
    struct l2_writer *writer = &l2->writer;
    l2_store_abort(l2);
    if (writer->redo.capacity > SMALL_REDO_SIZE)
        base_buffer_free(&writer->redo);
    base_buffer_reset(&writer->redo);
    writer->redo_weight = writer->uncopied_id = 0;
    writer->failed = false;
}

static tierce_status settle(struct l2 *l2, int error)
{
    if (error && error != MDB_NOTFOUND) {
        l2_store_abort(l2);
        l2->writer.failed = true;
    }
    return error ? l2_status(l2, error) : TIERCE_OK;
}

static int join(struct l2 *l2)
{
    if (l2->writer.failed)
        return MDB_BAD_TXN;
    return l2->writer.txn ? 0 : l2_store_begin(l2);
}

static tierce_status perform(struct l2 *l2, const struct change *change)
{
    int error = join(l2);
    if (!error && l2->writer.uncopied_id)
        error = note_uncopied(l2);
    if (!error)
        error = apply_with_room(l2, change);
    if (!error)
        error = note(l2, change);
    return settle(l2, error);
}

tierce_status l2_put(struct l2 *l2, uint64_t id, const struct l2_record *record)
{
    struct l2_entry entry;
    uint64_t limit = l2->max_weight / 4 * 3;
    if (!l2_entry_plan(record, &entry) || l2_weight(l2, &entry) > limit)
        return base_fail(TIERCE_TOO_LARGE,
                         "%s: a record of %zu bytes is too large for this L2; raise l2.max_size",
                         l2->directory, record->key_size + record->tags_size + record->size);
    if (id < L2_FIRST_ID)
        return settle(l2, EINVAL);
    l2->writer.redo_weight += l2_weight(l2, &entry);
    if (l2->writer.redo_weight > l2->max_weight)
        return settle(l2, MDB_MAP_FULL);
    return perform(l2, &(struct change){PUT, id, *record});
}

tierce_status l2_get_terms(struct l2 *l2, uint64_t id, struct l2_terms *terms)
{
    struct l2_entry entry;
    int error = join(l2);
    if (!error)
        error = find_sound(l2, id, &entry);
    if (!error)
        *terms = entry.terms;
    return settle(l2, error);
}

tierce_status l2_set_terms(struct l2 *l2, uint64_t id, const struct l2_terms *terms)
{
    return perform(l2, &(struct change){SET_TERMS, id, {.terms = *terms}});
}

tierce_status l2_delete(struct l2 *l2, uint64_t id, uint64_t position)
{
    tierce_status status = perform(l2, &(struct change){DELETE, id, {.terms = {position}}});
    return status == TIERCE_NOT_FOUND ? TIERCE_OK : status;
}

tierce_status l2_commit(struct l2 *l2)
{
    static const struct change commit = {COMMIT};
    tierce_status status = TIERCE_OK;
    if (l2->writer.failed)
        status = base_fail(TIERCE_UNAVAILABLE, "%s", tierce_last_error());
    else if (l2->writer.txn)
        status = settle(l2, apply_with_room(l2, &commit));
    end_transaction(l2);
    return status;
}

tierce_status l2_lock(struct l2 *l2, bool *inherited)
{
    int cancel_state;
    *inherited = false;
    tierce_status status = l2_enter(l2, &cancel_state);
    if (status)
        return status;
    enum base_gate_result result = base_gate_enter(&l2->shared->gate, L2_PATIENCE_MS);
    if (result == BASE_GATE_BLOCKED) {
        status = l2_status(l2, EBUSY);
        l2_leave(l2, cancel_state);
        return status;
    }
    l2->writer.cancel_state = cancel_state;
    *inherited = result == BASE_GATE_INHERITED || l2->shared->orphaned;
    if (*inherited) {
        l2->shared->orphaned = false;
        /* Readers see a commit that its writer died in only once another transaction begins. */
        l2_clear_dead_readers(l2);
        settle(l2, join(l2));
        end_transaction(l2);
    }
    return TIERCE_OK;
}

void l2_unlock(struct l2 *l2)
{
    int cancel_state = l2->writer.cancel_state;
    end_transaction(l2);
    base_gate_leave(&l2->shared->gate);
    l2_leave(l2, cancel_state);
}
