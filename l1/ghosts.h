/* The adaptive policy's memory of the keys that it has evicted: buckets of the eight newest, four
 * to a word. They are hints, so lanes share them with no lock: a race only loses or garbles one. */
#pragma once

#include "base/cpu.h"
#include "base/util.h"

enum {
    L1_BUCKET_GHOSTS = 8
};

/* A ghost is a fingerprint of 15 bits under a flag, and a note of 16. */
struct l1_ghost_bucket {
    _Atomic uint64_t prints[2], notes[2];
};

struct l1_ghost {
    bool found, flag;
    uint16_t note;
};

/* These change under every lane's lock. */
struct l1_ghosts {
    _Atomic(struct l1_ghost_bucket *) buckets; /* or NULL */
    _Atomic uint64_t size;
};

/* With no lock, the address is good only for a prefetch. */
static inline struct l1_ghost_bucket *l1_ghost_bucket(struct l1_ghosts *ghosts, uint64_t hash)
{
    uint64_t index = (uint32_t)hash * base_peek(&ghosts->size) >> 32;
    return (void *)((uintptr_t)base_peek(&ghosts->buckets) +
                    index * sizeof(struct l1_ghost_bucket));
}

static inline void l1_ghost_prefetch(struct l1_ghosts *ghosts, uint64_t hash)
{
    if (base_peek(&ghosts->buckets))
        base_prefetch_to_write(l1_ghost_bucket(ghosts, hash), 1);
}

static inline uint64_t l1_ghost_print(uint64_t hash)
{
    return base_max(hash >> 49, 1);
}

/* The top bit of each quarter of `prints` that holds this print. */
static inline uint64_t l1_ghost_match(uint64_t prints, uint64_t print)
{
    const uint64_t each = 0x0001000100010001, low_bits = 0x7fff * each;
    return ~((((prints ^ print * each) & low_bits) + low_bits) | low_bits);
}

static inline struct l1_ghost l1_ghost_take(struct l1_ghosts *ghosts, uint64_t hash)
{
    if (!base_peek(&ghosts->buckets))
        return (struct l1_ghost){0};
    struct l1_ghost_bucket *bucket = l1_ghost_bucket(ghosts, hash);
    uint64_t newer = l1_ghost_match(base_peek(&bucket->prints[0]), l1_ghost_print(hash));
    uint64_t older = l1_ghost_match(base_peek(&bucket->prints[1]), l1_ghost_print(hash));
    if (!(newer | older))
        return (struct l1_ghost){0};
    size_t word = !newer;
    int shift = __builtin_ctzll(base_pick_below(newer, 1, older, newer)) - 15;
    uint64_t prints = base_peek(&bucket->prints[word]);
    base_poke(&bucket->prints[word], prints & ~((uint64_t)UINT16_MAX << shift));
    return (struct l1_ghost){true, prints >> shift >> 15 & 1,
                             (uint16_t)(base_peek(&bucket->notes[word]) >> shift)};
}

static inline void l1_ghost_shift_in(_Atomic uint64_t words[2], uint64_t newest)
{
    uint64_t newer = base_peek(&words[0]);
    base_poke(&words[1], base_peek(&words[1]) << 16 | newer >> 48);
    base_poke(&words[0], newer << 16 | newest);
}

static inline void l1_ghost_add(struct l1_ghosts *ghosts, uint64_t hash, bool flag, uint16_t note)
{
    struct l1_ghost_bucket *bucket = l1_ghost_bucket(ghosts, hash);
    l1_ghost_shift_in(bucket->prints, (uint64_t)flag << 15 | l1_ghost_print(hash));
    l1_ghost_shift_in(bucket->notes, note);
}
