/* Comparing and copying with AVX-512's masked vectors, which touch no byte past the end. */
#pragma once

#include "base/cpu.h"
#include "tierce.h"

#ifdef __x86_64__
#include <immintrin.h>

#define L1_WIDE __attribute__((target("avx512f,avx512bw,avx512vl,bmi,bmi2")))
#define L1_WIDE_INLINE L1_WIDE BASE_INLINE

L1_WIDE_INLINE __m512i l1_byte_indices(char first)
{
    return _mm512_add_epi8(_mm512_set1_epi8(first),
                           _mm512_set_epi64(0x3f3e3d3c3b3a3938, 0x3736353433323130,
                                            0x2f2e2d2c2b2a2928, 0x2726252423222120,
                                            0x1f1e1d1c1b1a1918, 0x1716151413121110,
                                            0x0f0e0d0c0b0a0908, 0x0706050403020100));
}

/* Copies the part of the vector at `at` that lies before `size`, which may be none. */
L1_WIDE_INLINE void l1_copy_masked(char *to, const char *from, uint8_t at, uint8_t size)
{
    __mmask64 mask =
        _mm512_cmpgt_epu8_mask(_mm512_set1_epi8((char)size), l1_byte_indices((char)at));
    _mm512_mask_storeu_epi8(to + at, mask, _mm512_maskz_loadu_epi8(mask, from + at));
}

L1_WIDE_INLINE void l1_copy_vectors(char *to, const char *from, size_t at, size_t count)
{
    for (; count; count--, at += sizeof(__m512i))
        _mm512_storeu_si512(to + at, _mm512_loadu_si512(from + at));
}

/* The size arrives late. So few addresses depend on it, and since a branch on it is often wrong
 * where sizes vary, a `size_hint` of 128 makes all sizes below 256 take the same way. */
L1_WIDE static inline void l1_copy_wide(tierce_value *value, const char *from, size_t size,
                                        _Atomic size_t *size_hint)
{
    const size_t vector = sizeof(__m512i), round = 4 * vector;
    char *to = value->data;
    to[size] = '\0';
    if (BASE_UNLIKELY((size | base_peek(size_hint)) >= 2 * vector)) {
        if (size >= round) {
            l1_copy_vectors(to, from, 0, 1);
            for (size_t at = vector - (uintptr_t)to % vector; at + round < size; at += round)
                l1_copy_vectors(to, from, at, 4);
            l1_copy_vectors(to, from, size - round, 4);
            return;
        }
        l1_copy_masked(to, from, 3 * vector, (uint8_t)size);
        l1_copy_masked(to, from, 2 * vector, (uint8_t)size);
    }
    l1_copy_masked(to, from, vector, (uint8_t)size);
    l1_copy_masked(to, from, 0, (uint8_t)size);
}

/* A masked load waits for every cache line under the vector, so the shorter one is better. */
L1_WIDE static inline bool l1_same_wide(const char *a, const char *b, size_t size)
{
    __mmask64 mask = _bzhi_u64(UINT64_MAX, (unsigned)size);
    if (BASE_LIKELY(size <= sizeof(__m256i)))
        return !_mm256_cmpneq_epi8_mask(_mm256_maskz_loadu_epi8((__mmask32)mask, a),
                                        _mm256_maskz_loadu_epi8((__mmask32)mask, b));
    return !_mm512_cmpneq_epi8_mask(_mm512_maskz_loadu_epi8(mask, a),
                                    _mm512_maskz_loadu_epi8(mask, b));
}

#else
#define L1_WIDE
#endif
