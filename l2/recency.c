/* When records were last used: a lossy table in shared memory, with no locks.
 *
 * A bucket is sixteen 16-bit cells, each six bits of an era and ten of a fingerprint. The
 * fingerprint changes with the era. If it did not, the cold records that happen to match a hot one
 * would stay for as long as it does, and in time fill the cache. */
#include "l2/internal.h"

enum {
    ERA_BITS = 6,
    ERAS = 1 << ERA_BITS,
    CELL_BITS = 16,
    CELLS_PER_WORD = 4,
    CELLS = L2_BUCKET_WORDS * CELLS_PER_WORD,
    FILE_BYTES_PER_BUCKET = 256 * CELLS * CELL_BITS / 8
};

union bucket {
    uint64_t words[L2_BUCKET_WORDS];
    uint16_t cells[CELLS];
};

uint64_t l2_recency_buckets(uint64_t max_bytes)
{
    return max_bytes / FILE_BYTES_PER_BUCKET + 1;
}

/* Neighbouring ids get neighbouring buckets, so a sweep reads the table in order. */
static _Atomic uint64_t *load_bucket(const struct l2 *l2, uint64_t id, union bucket *copy)
{
    uint64_t place = id << (64 - L2_CACHE_SHIFT);
    _Atomic uint64_t *words = l2->shared->recency[((__uint128_t)place * l2->buckets) >> 64];
    for (size_t i = 0; i < L2_BUCKET_WORDS; i++)
        copy->words[i] = atomic_load_explicit(&words[i], memory_order_relaxed);
    return words;
}

/* Never zero, which is an empty cell. */
static uint16_t cell_for(uint64_t id, uint16_t era)
{
    uint16_t phase = era % ERAS;
    uint16_t print = (uint16_t)((uint16_t)id + (unsigned)phase * (uint16_t)(id >> 10 | 1));
    uint16_t cell = (uint16_t)(print << ERA_BITS | phase);
    return cell ? cell : ERAS;
}

static int16_t age_of(uint16_t cell, uint64_t era)
{
    return (int16_t)((uint16_t)(era - cell) % ERAS);
}

/* In eras, or ERAS if the bucket does not know the id. Without branches, to be vectorised. */
static int16_t age_in(const union bucket *bucket, uint64_t id, uint64_t era)
{
    int16_t least = ERAS;
#pragma GCC unroll 1
    for (size_t i = 0; i < CELLS; i++) {
        uint16_t cell = bucket->cells[i];
        int16_t age = (int16_t)(age_of(cell, era) | (cell == cell_for(id, cell) ? 0 : ERAS));
        least = (int16_t)(age < least ? age : least);
    }
    return least;
}

/* The id's own cell, else an empty one, else the oldest. */
static size_t cell_to_replace(const union bucket *bucket, uint64_t id, uint64_t era)
{
    size_t best = 0;
    int best_age = -1;
    for (size_t i = 0; i < CELLS; i++) {
        uint16_t cell = bucket->cells[i];
        if (cell == cell_for(id, cell))
            return i;
        int age = cell ? age_of(cell, era) : ERAS;
        if (age > best_age) {
            best = i;
            best_age = age;
        }
    }
    return best;
}

uint64_t l2_era(const struct l2 *l2)
{
    return atomic_load_explicit(&l2->shared->era, memory_order_relaxed);
}

bool l2_is_filling(const struct l2 *l2)
{
    return atomic_load_explicit(&l2->shared->bytes, memory_order_relaxed) > l2->max_weight / 3 * 2;
}

void l2_touch(struct l2 *l2, uint64_t id)
{
    uint64_t era = l2_era(l2);
    for (;;) {
        union bucket bucket;
        _Atomic uint64_t *words = load_bucket(l2, id, &bucket);
        if (age_in(&bucket, id, era) == 0)
            return;
        size_t cell = cell_to_replace(&bucket, id, era);
        size_t word = cell / CELLS_PER_WORD;
        uint64_t seen = bucket.words[word];
        bucket.cells[cell] = cell_for(id, (uint16_t)era);
        if (atomic_compare_exchange_strong(&words[word], &seen, bucket.words[word]))
            return;
    }
}

uint64_t l2_recency_rank(const struct l2 *l2, uint64_t id, const struct l2_terms *terms,
                         uint64_t written, uint64_t now_ms)
{
    if (now_ms >= terms->expires_ms && now_ms - terms->expires_ms >= terms->keep_ms)
        return 0;
    if (terms->flags & L2_FIFO)
        return written;
    union bucket bucket;
    load_bucket(l2, id, &bucket);
    uint64_t era = l2_era(l2);
    uint64_t age = (uint64_t)age_in(&bucket, id, era);
    if (age == ERAS || age > era)
        return written;
    return base_max(written, (era - age + 1) * l2->era_weight);
}
