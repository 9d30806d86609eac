/* Small things that C lacks. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define BASE_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define BASE_CACHE_LINE 64

static inline uint64_t base_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t base_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t base_round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* For a word whose order does not matter: it has one writer at a time, or is only a hint. */
#define base_peek(word) atomic_load_explicit(word, memory_order_relaxed)
#define base_poke(word, value) atomic_store_explicit(word, value, memory_order_relaxed)

/* Raises *word to at least `value`. Returns by how much. */
static inline uint64_t base_raise(_Atomic uint64_t *word, uint64_t value)
{
    uint64_t seen = atomic_load(word);
    while (seen < value && !atomic_compare_exchange_weak(word, &seen, value))
        ;
    return value - base_min(seen, value);
}

/* Lowers *word to at most `value`. True if it was higher. */
static inline bool base_lower(_Atomic uint64_t *word, uint64_t value)
{
    uint64_t seen = atomic_load(word);
    while (seen > value && !atomic_compare_exchange_weak(word, &seen, value))
        ;
    return seen > value;
}
