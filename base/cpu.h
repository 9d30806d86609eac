/* Hints to the compiler and the processor. None changes what a program does. */
#pragma once

#include <stddef.h>

#include "base/util.h"

#define BASE_LIKELY(condition) __builtin_expect(!!(condition), true)
#define BASE_UNLIKELY(condition) __builtin_expect(!!(condition), false)

/* What is part of a hot path, and what is not. `flatten` would stall a build with -flto. */
#define BASE_INLINE __attribute__((always_inline)) static inline
#define BASE_APART __attribute__((noinline))
#define BASE_RARE __attribute__((cold, noinline))

/* Whether this is a ThreadSanitizer build, which cannot be told that a race is harmless. */
#ifdef __SANITIZE_THREAD__
#define BASE_RACES_CHECKED 1
#elif defined(__has_feature)
#define BASE_RACES_CHECKED __has_feature(thread_sanitizer)
#else
#define BASE_RACES_CHECKED 0
#endif

/* Makes the compiler forget what it knows of a pointer. */
BASE_INLINE char *base_conceal(const char *pointer)
{
    __asm__("" : "+r"(pointer));
    return (char *)pointer;
}

/* Of bits that are not all zero. gcc's own is an int, which it takes two more steps to index by. */
static inline size_t base_lowest_bit(uint64_t bits)
{
#ifdef __x86_64__
    __asm__("tzcnt %0, %0" : "+r"(bits) : : "cc");
    return bits;
#else
    return (size_t)__builtin_ctzll(bits);
#endif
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

static inline void base_prefetch(const void *start, size_t lines)
{
    for (size_t i = 0; i < lines; i++)
        __builtin_prefetch((const char *)start + i * BASE_CACHE_LINE);
}

/* Also takes them from other processors' caches, which compilers do only for a known model. */
static inline void base_prefetch_to_write(const void *start, size_t lines)
{
    for (size_t i = 0; i < lines; i++) {
        const char *line = (const char *)start + i * BASE_CACHE_LINE;
#ifdef __x86_64__
        __asm__("prefetchw (%0)" : : "r"(line));
#else
        __builtin_prefetch(line, 1);
#endif
    }
}
