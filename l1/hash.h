/* The keyed hash of a cache's keys: AES rounds where the processor has 512-bit vectors, and XXH3
 * elsewhere. Nothing stores it, so the two need not agree. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"
#include "base/util.h"

enum {
    L1_VECTOR_SIZE = 64
};

struct l1_hasher {
    _Alignas(L1_VECTOR_SIZE) uint64_t secret[L1_VECTOR_SIZE / sizeof(uint64_t)];
    bool wide;
};

/* Whether new caches use the L1_WIDE code. A test may turn it off before it makes any. */
extern bool l1_wide_allowed;

void l1_hasher_init(struct l1_hasher *hasher);
uint64_t l1_hash(const struct l1_hasher *hasher, const void *key, size_t key_size);

#ifdef __x86_64__
#include <immintrin.h>

#define L1_WIDE __attribute__((target("avx512f,avx512bw,avx512vl,vaes,aes,bmi,bmi2")))

/* Selects the first `size` bytes of a vector, or all of them for a size from 64 to 255. */
L1_WIDE static inline __mmask64 l1_first_bytes(size_t size)
{
    return _bzhi_u64(UINT64_MAX, (unsigned)size);
}

/* The hash of a key of at most one vector, padded with zeros. Each quarter has two rounds with its
 * own secret, so that they cannot cancel when folded. The size enters between the rounds. */
L1_WIDE static inline uint64_t l1_hash_vector(const struct l1_hasher *hasher, __m512i key,
                                              size_t key_size)
{
    __m512i secret = _mm512_load_si512(hasher->secret);
    __m512i mixed = _mm512_aesenc_epi128(_mm512_xor_si512(key, secret), secret);
    mixed = _mm512_aesenc_epi128(mixed, _mm512_zextsi128_si512(_mm_cvtsi32_si128((int)key_size)));
    __m256i half =
        _mm256_aesenc_epi128(_mm512_castsi512_si256(mixed), _mm512_extracti64x4_epi64(mixed, 1));
    __m128i all = _mm_aesenc_si128(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    return (uint64_t)_mm_cvtsi128_si64(_mm_aesenc_si128(all, all));
}
#endif
