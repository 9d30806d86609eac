/* Changing and resizing the index. table.h has the locking rules. */
#include "l1/table.h"

#include "l1/epoch.h"

enum {
    MIN_BUCKETS = 8,
    SMALL_BUCKETS = 8192,
    /* Entries per bucket: the most, just after a resize, and the fewest. */
    HIGH_LOAD = 9,
    NEW_LOAD = 7,
    NEW_SMALL_LOAD = 5, /* where speed matters more than the bytes */
    LOW_LOAD = 2,
    /* So a resize ends before the load has risen by a quarter of an entry. */
    BUCKETS_PER_PUT = 4,
    PREFETCH_BUCKETS = 2
};

static size_t table_bytes(uint64_t size)
{
    return offsetof(struct l1_table, buckets) + size * sizeof(struct l1_bucket);
}

void l1_index_init(struct l1_index *index)
{
    l1_hasher_init(&index->hasher);
    index->none.size = 1;
    atomic_init(&index->table, &index->none);
}

void l1_tables_free(struct l1_table *tables)
{
    while (tables) {
        struct l1_table *older = tables->older;
        l1_array_free(tables, table_bytes(tables->size));
        tables = older;
    }
}

void l1_index_destroy(struct l1_index *index)
{
    l1_index_clear(index);
    l1_tables_free(index->retired);
}

static void count_overflow(struct l1_table *table, uint64_t hash, struct l1_bucket *end, int change)
{
    for (struct l1_bucket *at = l1_home(table, hash); at != end; at = l1_next_bucket(table, at))
        atomic_fetch_add(&at->overflow, (uint16_t)change);
}

/* Returns the bucket used, or NULL. */
static inline struct l1_bucket *add(struct l1_table *table, uint64_t hash, l1_ref ref, bool shared)
{
    struct l1_bucket *home = l1_home(table, hash), *bucket = home;
    do {
        for (unsigned vacant = l1_match(bucket, 0); vacant; vacant &= vacant - 1) {
            unsigned index = (unsigned)__builtin_ctz(vacant);
            l1_ref none = 0;
            if (!shared)
                atomic_store_explicit(&bucket->refs[index], ref, memory_order_release);
            else if (!atomic_compare_exchange_strong(&bucket->refs[index], &none, ref))
                continue;
            count_overflow(table, hash, bucket, 1);
            atomic_store_explicit(&bucket->tags[index], l1_tag(hash), memory_order_release);
            return bucket;
        }
    } while ((bucket = l1_next_bucket(table, bucket)) != home);
    return NULL;
}

/* Returns the bucket changed, or NULL. */
static inline struct l1_bucket *replace(struct l1_table *table, uint64_t hash, l1_ref old,
                                        l1_ref ref)
{
    struct l1_bucket *home = l1_home(table, hash), *bucket = home;
    do {
        for (unsigned matches = l1_match(bucket, l1_tag(hash)); matches; matches &= matches - 1) {
            unsigned index = (unsigned)__builtin_ctz(matches);
            if (base_peek(&bucket->refs[index]) != old)
                continue;
            if (!ref) {
                count_overflow(table, hash, bucket, -1);
                base_poke(&bucket->tags[index], 0);
            }
            atomic_store_explicit(&bucket->refs[index], ref, memory_order_release);
            return bucket;
        }
    } while (base_peek(&bucket->overflow) && (bucket = l1_next_bucket(table, bucket)) != home);
    return NULL;
}

static bool is_copied(struct l1_index *index, struct l1_table *table, struct l1_bucket *bucket)
{
    return index->next && bucket && bucket < l1_bucket(table, index->copied);
}

bool l1_index_add(struct l1_index *index, uint64_t hash, l1_ref ref, bool shared)
{
    struct l1_table *table = l1_index_table(index);
    struct l1_bucket *bucket = table == &index->none ? NULL : add(table, hash, ref, shared);
    if (is_copied(index, table, bucket) && !add(index->next, hash, ref, shared))
        index->next_overflowed = true;
    return bucket;
}

void l1_index_replace(struct l1_index *index, uint64_t hash, l1_ref old, l1_ref ref)
{
    struct l1_table *table = l1_index_table(index);
    struct l1_bucket *bucket = replace(table, hash, old, ref);
    if (is_copied(index, table, bucket))
        replace(index->next, hash, old, ref);
}

l1_ref l1_index_sample(struct l1_index *index, uint64_t random)
{
    return base_peek(
        &l1_home(l1_index_table(index), random)->refs[(random >> 32) % L1_BUCKET_SLOTS]);
}

static bool is_wrong_size(struct l1_index *index, uint64_t entries)
{
    struct l1_table *table = l1_index_table(index);
    return entries > table->size * HIGH_LOAD ||
           (table->size > 2 * (uint64_t)MIN_BUCKETS && entries < table->size * LOW_LOAD);
}

bool l1_index_needs_care(struct l1_index *index, uint64_t entries)
{
    return index->next || index->retired || is_wrong_size(index, entries);
}

static void retire(struct l1_index *index, struct l1_table *table)
{
    if (!table || table == &index->none)
        return;
    table->retired_epoch = l1_epoch_advance();
    table->older = index->retired;
    index->retired = table;
}

static void copy_bucket(struct l1_index *index, struct l1_table *table)
{
    if (index->copied + PREFETCH_BUCKETS < table->size) {
        struct l1_bucket *ahead = l1_bucket(table, index->copied + PREFETCH_BUCKETS);
        for (unsigned used = l1_match(ahead, 0) ^ L1_ALL_SLOTS; used; used &= used - 1) {
            base_prefetch(l1_node(base_peek(&ahead->refs[__builtin_ctz(used)])), L1_KEY_LINES);
        }
    }
    struct l1_bucket *bucket = l1_bucket(table, index->copied++);
    uint64_t hashes[L1_BUCKET_SLOTS];
    l1_ref refs[L1_BUCKET_SLOTS];
    size_t count = 0;
    for (unsigned used = l1_match(bucket, 0) ^ L1_ALL_SLOTS; used; used &= used - 1, count++) {
        refs[count] = base_peek(&bucket->refs[__builtin_ctz(used)]);
        hashes[count] = l1_node_hash(index, l1_node(refs[count]));
    }
    for (size_t i = 0; i < count; i++)
        if (!add(index->next, hashes[i], refs[i], false))
            index->next_overflowed = true;
}

bool l1_index_fit(struct l1_index *index, uint64_t entries, uint64_t puts)
{
    struct l1_table *table = l1_index_table(index);
    if (!index->next) {
        if (table != &index->none && !is_wrong_size(index, entries))
            return true;
        /* With room for the puts that can come before the copy ends. */
        entries += table->size / BUCKETS_PER_PUT;
        uint64_t size = base_max(entries / NEW_LOAD,
                                 base_min(entries / NEW_SMALL_LOAD + MIN_BUCKETS, SMALL_BUCKETS));
        index->next = l1_array_new(table_bytes(size));
        if (!index->next)
            return false;
        index->next->size = size;
        index->copied = 0;
        index->next_overflowed = false;
    }
    uint64_t end = base_min(table->size, index->copied + puts * BUCKETS_PER_PUT);
    while (index->copied < end && !index->next_overflowed)
        copy_bucket(index, table);

    if (index->next_overflowed) {
        retire(index, index->next);
        index->next = NULL;
    } else if (index->copied == table->size) {
        retire(index, atomic_exchange(&index->table, index->next));
        index->next = NULL;
    }
    return true;
}

void l1_index_clear(struct l1_index *index)
{
    retire(index, index->next);
    index->next = NULL;
    retire(index, atomic_exchange(&index->table, &index->none));
}

struct l1_table *l1_index_collect(struct l1_index *index)
{
    struct l1_table **link = &index->retired;
    if (*link && !l1_epoch_passed((*link)->retired_epoch)) {
        link = &(*link)->older;
        if (*link && !l1_epoch_passed((*link)->retired_epoch))
            return NULL;
    }
    struct l1_table *tables = *link;
    *link = NULL;
    return tables;
}
