/* The keyed hash of a cache's keys. A hit waits for it, so up to 64 bytes it is two multiplications
 * deep; longer keys go to XXH3. Nothing stores it. */
#pragma once

#include <string.h>

#include "base/cpu.h"
#include "base/hash.h"
#include "base/util.h"

enum {
    L1_SHORT_KEY_SIZE = 64
};

struct l1_hasher {
    uint64_t secret[10];
};

static inline void l1_hasher_init(struct l1_hasher *hasher)
{
    uint64_t seed = base_random();
    for (size_t i = 0; i < BASE_COUNT(hasher->secret); i++)
        hasher->secret[i] = base_hash(&i, sizeof i, seed);
}

/* Both halves of the product, so that every bit of it depends on every bit of each factor. */
static inline uint64_t l1_fold(uint64_t a, uint64_t b)
{
#ifdef __x86_64__ /* gcc would pass the product through the stack */
    uint64_t high;
    __asm__("mul %2" : "+a"(a), "=d"(high) : "r"(b) : "cc");
    return a ^ high;
#else
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#endif
}

static inline uint64_t l1_load(const char *bytes, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

static inline uint64_t l1_fold_16(const char *bytes, const uint64_t *secret)
{
    return l1_fold(l1_load(bytes, 8) ^ secret[0], l1_load(bytes + 8, 8) ^ secret[1]);
}

/* Reads from both ends, so that the pieces cover the key whatever its size. */
BASE_INLINE uint64_t l1_hash(const struct l1_hasher *hasher, const void *key, size_t key_size)
{
    const uint64_t *secret = hasher->secret;
    const char *start = key;
    uint64_t sum;
    if (key_size > L1_SHORT_KEY_SIZE)
        return base_hash(key, key_size, secret[0]);
    if (__builtin_expect(key_size >= 16, 1)) {
        const char *end = start + key_size;
        sum = l1_fold_16(start, secret) + l1_fold_16(end - 16, secret + 2);
        if (key_size > 32)
            sum += l1_fold_16(start + 16, secret + 4) + l1_fold_16(end - 32, secret + 6);
    } else if (key_size >= 8) {
        sum = l1_fold(l1_load(start, 8) ^ secret[0], l1_load(start + key_size - 8, 8) ^ secret[1]);
    } else if (key_size >= 4) {
        sum = l1_fold(l1_load(start, 4) ^ secret[0], l1_load(start + key_size - 4, 4) ^ secret[1]);
    } else {
        uint64_t word = 0;
        for (size_t i = 0; i < key_size; i++)
            word = word << 8 | (uint8_t)start[i];
        sum = l1_fold(word ^ secret[0], secret[1]);
    }
    return l1_fold(sum ^ secret[8], secret[9] + key_size);
}
