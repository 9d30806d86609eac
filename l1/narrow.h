/* Comparing and copying with vectors that have no masks: AVX2's, or another architecture's own. */
#pragma once

#include "base/buffer.h"
#include "l1/hash.h"
#include "l1/node.h"

#ifdef __x86_64__
#include <immintrin.h>
#define L1_NARROW __attribute__((target("avx2,bmi,bmi2")))
#else
#define L1_NARROW
#endif
#define L1_NARROW_INLINE L1_NARROW BASE_INLINE

typedef uint64_t l1_bytes_16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t l1_bytes_32 __attribute__((vector_size(32), aligned(1), may_alias));

enum {
    L1_ROUND = 4 * sizeof(l1_bytes_32)
};

static_assert((int)L1_ROUND <= L1_READABLE_PAST, "a copy reads past its node");
static_assert(BASE_BUFFER_GRAIN % L1_ROUND == 0,
              "or some values would lack room for their last round");

/* `mask` may be NULL, to copy every byte. */
L1_NARROW_INLINE void l1_copy_round(char *to, const char *from, const char *mask)
{
#pragma GCC unroll 4
    for (size_t at = 0; at < L1_ROUND; at += sizeof(l1_bytes_32)) {
        l1_bytes_32 bytes = *(const l1_bytes_32 *)(from + at);
        if (mask)
            bytes &= *(const l1_bytes_32 *)(mask + at);
        *(l1_bytes_32 *)(to + at) = bytes;
    }
}

/* The size arrives late, and a store whose address waits for it would hold up the next get. So this
 * writes whole rounds, with zeros in place of what lies past the data: another node, which its
 * owner may be writing. */
L1_NARROW static inline void l1_copy_narrow(tierce_value *value, const char *from, size_t size,
                                            _Atomic size_t *size_hint)
{
    static const uint64_t ones_then_zeros[2 * L1_ROUND / 8] = {[0 ... L1_ROUND / 8 - 1] =
                                                                   UINT64_MAX};
    char *to = value->data;
    (void)size_hint;
    if (BASE_UNLIKELY(BASE_RACES_CHECKED || (size | (L1_ROUND - 1)) >= value->capacity)) {
        to[size] = '\0';
        memcpy(to, from, size);
        return;
    }
    for (; BASE_UNLIKELY(size >= L1_ROUND); size -= L1_ROUND, to += L1_ROUND, from += L1_ROUND) {
        to = base_conceal(to); /* or gcc would work out where it ends from the size */
        l1_copy_round(to, from, NULL);
    }
    l1_copy_round(to, from, base_conceal((const char *)ones_then_zeros + L1_ROUND - size));
}

L1_NARROW_INLINE bool l1_is_zero(l1_bytes_16 bits)
{
#ifdef __x86_64__
    return _mm_testz_si128((__m128i)bits, (__m128i)bits);
#else
    return !(bits[0] | bits[1]);
#endif
}

L1_NARROW_INLINE l1_bytes_16 l1_difference(const char *a, const char *b, size_t at)
{
    return *(const l1_bytes_16 *)(a + at) ^ *(const l1_bytes_16 *)(b + at);
}

L1_NARROW_INLINE bool l1_same_ends(const char *a, const char *b, size_t size, size_t end_size)
{
    size_t last = size - end_size;
    return l1_load(a, end_size) == l1_load(b, end_size) &&
           l1_load(a + last, end_size) == l1_load(b + last, end_size);
}

/* Up to L1_SHORT_KEY_SIZE bytes, in the same pieces as l1_hash. */
L1_NARROW static inline bool l1_same_narrow(const char *a, const char *b, size_t size)
{
    if (BASE_LIKELY(size >= 16)) {
        l1_bytes_16 bits = l1_difference(a, b, 0) | l1_difference(a, b, size - 16);
        if (size > 32)
            bits |= l1_difference(a, b, 16) | l1_difference(a, b, size - 32);
        return l1_is_zero(bits);
    }
    if (size >= 4)
        return size >= 8 ? l1_same_ends(a, b, size, 8) : l1_same_ends(a, b, size, 4);
    return !size || (l1_same_ends(a, b, size, 1) && a[size / 2] == b[size / 2]);
}
