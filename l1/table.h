/* The index from keys to nodes: buckets of one cache line, probed in sequence.
 *
 * A node never changes slots within a table, so a reader cannot miss it. To resize, writers fill a
 * second table, a few buckets at a time, keep both up to date, and then swap them.
 *
 * Whoever changes a slot holds the lock of its node's lane. Where there are several,
 * adding a key also takes the lock in its home bucket. Resizing and clearing take every lane's
 * lock. */
#pragma once

#include "l1/hash.h"
#include "l1/node.h"

/* Each byte of a vector load is atomic, but C cannot say so. ThreadSanitizer builds therefore
 * probe the portable way, which also keeps that tested. */
#if defined(__x86_64__) && !BASE_RACES_CHECKED
#define L1_VECTOR_PROBE
#include <emmintrin.h>
#endif

enum {
    L1_BUCKET_SLOTS = 12,
    L1_ALL_SLOTS = (1 << L1_BUCKET_SLOTS) - 1,
    L1_TABLE_BYTES_PER_ENTRY = 11 /* a little over the average */
};

struct l1_bucket {
    _Alignas(BASE_CACHE_LINE) _Atomic uint8_t tags[L1_BUCKET_SLOTS]; /* zero in a free slot */
    _Atomic uint16_t overflow; /* how many keys passed over this bucket while it was full */
    base_lock lock;
    _Atomic l1_ref refs[L1_BUCKET_SLOTS];
};

static_assert(sizeof(struct l1_bucket) == BASE_CACHE_LINE, "a probe reads one line");

struct l1_table {
    uint64_t size;          /* in buckets */
    uint64_t retired_epoch; /* once replaced */
    struct l1_table *older;
    struct l1_bucket buckets[1]; /* really `size` of them */
};

struct l1_index {
    struct l1_hasher hasher;
    _Atomic(struct l1_table *) table;
    struct l1_table *next; /* being filled; holds the nodes of the first `copied` buckets */
    uint64_t copied;
    atomic_bool next_overflowed;
    struct l1_table *retired; /* newest first */
    struct l1_table none;     /* the table while there is no other; always empty */
};

static inline uint8_t l1_tag(uint64_t hash)
{
    uint8_t tag = (uint8_t)(hash >> 32);
    return tag + !tag;
}

static inline struct l1_bucket *l1_bucket(struct l1_table *table, uint64_t index)
{
    return (struct l1_bucket *)((char *)table + offsetof(struct l1_table, buckets)) + index;
}

/* Buckets are in the order of their keys' hashes, whatever the table's size. */
static inline struct l1_bucket *l1_home(struct l1_table *table, uint64_t hash)
{
    return l1_bucket(table, (uint32_t)hash * table->size >> 32);
}

static inline struct l1_bucket *l1_next_bucket(struct l1_table *table, struct l1_bucket *bucket)
{
    return bucket + 1 == l1_bucket(table, table->size) ? table->buckets : bucket + 1;
}

static inline struct l1_table *l1_index_table(struct l1_index *index)
{
    return atomic_load(&index->table);
}

/* A bit for each slot with this tag. */
static inline unsigned l1_match(struct l1_bucket *bucket, uint8_t tag)
{
#ifdef L1_VECTOR_PROBE
    __m128i tags = *(volatile __m128i *)bucket;
    return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(tags, _mm_set1_epi8((char)tag))) &
           L1_ALL_SLOTS;
#else
    unsigned matches = 0;
    for (unsigned i = 0; i < L1_BUCKET_SLOTS; i++)
        matches |= (unsigned)(base_peek(&bucket->tags[i]) == tag) << i;
    return matches;
#endif
}

/* Inside a read. Zero if the key is absent. With no `key`, any node with the hash's tag will do. */
static inline l1_ref l1_table_probe(struct l1_table *table, uint64_t hash, const tierce_key *key)
{
    struct l1_bucket *home = l1_home(table, hash), *bucket = home;
    do {
        for (unsigned matches = l1_match(bucket, l1_tag(hash)); matches; matches &= matches - 1) {
            l1_ref ref = atomic_load(&bucket->refs[__builtin_ctz(matches)]);
            if (ref && (!key || l1_node_has_key(l1_node(ref), key->data, key->size)))
                return ref;
        }
    } while (base_peek(&bucket->overflow) && (bucket = l1_next_bucket(table, bucket)) != home);
    return 0;
}

static inline uint64_t l1_node_hash(const struct l1_index *index, const struct l1_node *node)
{
    tierce_key key = l1_node_key(node);
    return l1_hash(&index->hasher, key.data, key.size);
}

void l1_index_init(struct l1_index *index);
void l1_index_destroy(struct l1_index *index);

/* Adds an absent key. False if the table is full. `shared` if there are several lanes. */
bool l1_index_add(struct l1_index *index, uint64_t hash, l1_ref ref, bool shared);

/* Puts `ref` in the place of `old`, or removes `old` if it is zero. */
void l1_index_replace(struct l1_index *index, uint64_t hash, l1_ref old, l1_ref ref);

/* The node in the slot that a random number picks, or zero. */
l1_ref l1_index_sample(struct l1_index *index, uint64_t random);

/* Whether l1_index_fit or l1_index_collect has work. Under any lane's lock. */
bool l1_index_needs_care(struct l1_index *index, uint64_t entries);

/* One step towards the right size for `entries`, of a few buckets for each of `puts`. False for
 * lack of memory. */
bool l1_index_fit(struct l1_index *index, uint64_t entries, uint64_t puts);

void l1_index_clear(struct l1_index *index);

/* Takes the replaced tables, if no reader can see them, for l1_tables_free to free unlocked. */
struct l1_table *l1_index_collect(struct l1_index *index);
void l1_tables_free(struct l1_table *tables);
