/* Small things that C lacks. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define BASE_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define BASE_CACHE_LINE 64

/* For a hot function: inlines all that it calls in its own file, but for what is BASE_RARE. */
#define BASE_FLAT __attribute__((flatten))
#define BASE_RARE __attribute__((cold, noinline))

static inline uint64_t base_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t base_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* a < b ? below : otherwise, where a compiler's branch would often be guessed wrong. */
static inline uint64_t base_pick_below(uint64_t a, uint64_t b, uint64_t below, uint64_t otherwise)
{
#ifdef __x86_64__
    __asm__("cmp %2, %1; cmovb %3, %0" : "+r"(otherwise) : "r"(a), "re"(b), "r"(below) : "cc");
    return otherwise;
#else
    return a < b ? below : otherwise;
#endif
}

/* Raises *word to at least `value`. */
static inline void base_raise(_Atomic uint64_t *word, uint64_t value)
{
    uint64_t seen = atomic_load(word);
    while (seen < value && !atomic_compare_exchange_weak(word, &seen, value))
        ;
}

/* Lowers *word to at most `value`. True if it was higher. */
static inline bool base_lower(_Atomic uint64_t *word, uint64_t value)
{
    uint64_t seen = atomic_load(word);
    while (seen > value && !atomic_compare_exchange_weak(word, &seen, value))
        ;
    return seen > value;
}
