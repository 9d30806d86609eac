/* The write transaction: adds and removes entries and their chunks, and keeps the ledger in step.
 * Everything here needs the write gate. After an error the transaction can only be aborted. */
#include "base/hash.h"
#include "l2/internal.h"

enum {
    NODE_SIZE = 18,     /* what LMDB adds to each item in a leaf, with the key */
    RESERVE_PAGES = 10, /* enough for the smallest transaction */
    CHUNKS_PER_PROGRESS = 256
};

uint64_t l2_ledger_checksum(const struct l2_shared *shared, const struct l2_ledger *ledger)
{
    return base_hash(ledger, offsetof(struct l2_ledger, checksum), shared->file_id);
}

bool l2_lives_in_leaf(const struct l2 *l2, size_t size)
{
    return size + NODE_SIZE <= l2->page_size / 2 - 8;
}

/* Leaves are taken to be two thirds full. */
static uint64_t piece_weight(const struct l2 *l2, size_t size)
{
    if (l2_lives_in_leaf(l2, size))
        return (size + NODE_SIZE) * 3 / 2;
    return l2->page_size + (NODE_SIZE + sizeof(uint64_t)) * 2;
}

uint64_t l2_weight(const struct l2 *l2, const struct l2_entry *entry)
{
    uint64_t weight = piece_weight(l2, entry->size);
    for (size_t i = 0; i < L2_PARTS; i++) {
        size_t chunks = l2_part_chunks(&entry->parts[i]);
        if (chunks)
            weight += (chunks - 1) * piece_weight(l2, L2_PIECE_SIZE) +
                      piece_weight(l2, entry->parts[i].size - (chunks - 1) * L2_PIECE_SIZE);
    }
    return weight;
}

uint64_t l2_store_pages(const struct l2 *l2)
{
    MDB_stat stat = {0};
    mdb_stat(l2->writer.txn, l2->files->dbi, &stat);
    return stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages;
}

void l2_store_abort(struct l2 *l2)
{
    if (l2->writer.txn)
        mdb_txn_abort(l2->writer.txn);
    l2->writer.txn = NULL;
}

int l2_store_begin(struct l2 *l2)
{
    struct l2_writer *writer = &l2->writer;
    int error = mdb_txn_begin(l2->files->env, NULL, 0, &writer->txn);
    if (error)
        return error;
    uint64_t last = mdb_txn_id(writer->txn) - 1;
    writer->ledger = l2->shared->ledgers[last % 2];
    writer->churn = 0;
    writer->whole = false;
    if (writer->ledger.txn_id != last)
        return MDB_CORRUPTED;
    if (l2->shared->committed != last)
        l2->shared->committed = last;
    return mdb_cursor_open(writer->txn, l2->files->dbi, &writer->cursor);
}

int l2_store_commit(struct l2 *l2)
{
    struct l2_writer *writer = &l2->writer;
    struct l2_shared *shared = l2->shared;
    struct l2_ledger *ledger = &writer->ledger;
    if (!writer->churn) {
        l2_store_abort(l2);
        return 0;
    }
    uint64_t bytes = l2_store_pages(l2) * l2->page_size;
    ledger->txn_id++;
    ledger->checksum = l2_ledger_checksum(shared, ledger);
    shared->ledgers[ledger->txn_id % 2] = *ledger;
    int error = mdb_txn_commit(writer->txn);
    writer->txn = NULL;
    if (error)
        return error;

    /* Pairs with the load that follows a reader's snapshot. */
    atomic_store_explicit(&shared->committed, ledger->txn_id, memory_order_release);
    atomic_store_explicit(&shared->entries, ledger->entries, memory_order_relaxed);
    atomic_store_explicit(&shared->evictions, ledger->evictions, memory_order_relaxed);
    atomic_store_explicit(&shared->bytes, bytes, memory_order_relaxed);
    if (ledger->clock >= (l2_era(l2) + 1) * l2->era_weight)
        shared->era = ledger->clock / l2->era_weight;
    return 0;
}

/* Freed pages cannot be used until two commits later, and LMDB lists a transaction's freed pages in
 * adjacent ones, which a full file may not have. Small steps avoid both troubles. */
int l2_store_step(struct l2 *l2)
{
    base_gate_note_progress(&l2->shared->gate);
    if (l2->writer.whole || l2->writer.churn < l2->step_pages)
        return 0;
    int error = l2_store_commit(l2);
    return error ? error : l2_store_begin(l2);
}

static int put(struct l2 *l2, uint64_t id, const void *bytes, size_t size)
{
    MDB_val key = {sizeof id, &id};
    MDB_val data = {size, (void *)bytes};
    return mdb_cursor_put(l2->writer.cursor, &key, &data, 0);
}

static int erase(struct l2 *l2, uint64_t id)
{
    MDB_val data;
    int error = l2_seek(l2->writer.cursor, &id, &data, MDB_SET);
    if (error)
        return error == MDB_NOTFOUND ? 0 : error;
    return mdb_cursor_del(l2->writer.cursor, 0);
}

/* A transaction that took the last free page would leave none for the one that must follow before
 * its freed pages can be used, and the file could never be written again. */
int l2_store_probe(struct l2 *l2)
{
    static const char filler[L2_PIECE_SIZE];
    uint64_t first = l2->writer.ledger.next_chunk;
    uint64_t pages = RESERVE_PAGES + l2->writer.churn / 256;
    uint64_t count = pages * (l2->page_size / sizeof filler);
    int error = 0;
    for (uint64_t i = 0; i < count && !error; i++)
        error = put(l2, first + i, filler, sizeof filler);
    for (uint64_t i = 0; i < count && !error; i++)
        error = erase(l2, first + i);
    return error;
}

static void leave_ledger(struct l2 *l2, uint64_t id, const struct l2_entry *entry)
{
    struct l2_ledger *ledger = &l2->writer.ledger;
    ledger->entries--;
    ledger->weight -= l2_weight(l2, entry);
    ledger->digest -= l2_entry_digest(id, entry);
}

int l2_store_entry(struct l2 *l2, uint64_t id, struct l2_entry *entry, const struct l2_entry *old)
{
    struct l2_writer *writer = &l2->writer;
    if (old)
        leave_ledger(l2, id, old);
    char bytes[L2_PIECE_SIZE];
    l2_entry_encode(id, entry, bytes);
    writer->ledger.entries++;
    writer->ledger.weight += l2_weight(l2, entry);
    writer->ledger.digest += l2_entry_digest(id, entry);
    writer->churn += 2;
    writer->whole = true;
    return put(l2, id, bytes, entry->size);
}

static int put_chunks(struct l2 *l2, uint64_t id, struct l2_part *part)
{
    part->first_chunk = l2->writer.ledger.next_chunk;
    part->chunks_checksum = id;
    int error = 0;
    for (size_t done = 0; done < part->size && !error; done += L2_PIECE_SIZE) {
        const char *bytes = (const char *)part->bytes + done;
        size_t size = base_min(part->size - done, L2_PIECE_SIZE);
        uint64_t chunk = l2->writer.ledger.next_chunk++;
        part->chunks_checksum = base_hash(bytes, size, part->chunks_checksum);
        error = put(l2, chunk, bytes, size);
        if (chunk % CHUNKS_PER_PROGRESS == 0)
            base_gate_note_progress(&l2->shared->gate);
    }
    return error;
}

int l2_store_put(struct l2 *l2, uint64_t id, struct l2_entry *entry, const struct l2_entry *old)
{
    for (size_t i = 0; i < L2_PARTS; i++) {
        int error = entry->parts[i].chunked ? put_chunks(l2, id, &entry->parts[i]) : 0;
        if (error)
            return error;
    }
    entry->written = l2->writer.ledger.clock += l2_weight(l2, entry);
    uint64_t *offer = &l2->shared->offers[id >> L2_CACHE_SHIFT];
    *offer = base_min(*offer, entry->written);
    return l2_store_entry(l2, id, entry, old);
}

static int erase_chunks(struct l2 *l2, const struct l2_part *part)
{
    int error = 0;
    for (size_t i = 0; i < l2_part_chunks(part) && !error; i++) {
        error = l2_store_step(l2);
        if (!error)
            error = erase(l2, part->first_chunk + i);
        l2->writer.churn++;
    }
    return error;
}

/* The entry goes last, so that a process killed between steps leaves no chunk without an owner. */
int l2_store_remove(struct l2 *l2, uint64_t id)
{
    MDB_val data;
    struct l2_entry entry;
    int error = l2_store_step(l2);
    if (!error)
        error = l2_seek(l2->writer.cursor, &id, &data, MDB_SET);
    if (!error && !l2_entry_parse(data.mv_data, data.mv_size, &entry))
        error = MDB_CORRUPTED;
    for (size_t i = 0; i < L2_PARTS && !error; i++)
        error = erase_chunks(l2, &entry.parts[i]);
    if (error)
        return error;
    leave_ledger(l2, id, &entry);
    l2->writer.churn += 2;
    return erase(l2, id);
}
