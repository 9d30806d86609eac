/* The commonest hit, for a caller to inline: a short key, in a node with no extra words and no
 * body, on a processor with AVX-512. Masked vectors compare and copy it with no call. No lock. */
#pragma once

#include "l1/lane.h"

#ifdef __x86_64__
#include <immintrin.h>

#define L1_WIDE __attribute__((target("avx512f,avx512bw,avx512vl,bmi,bmi2")))
#define L1_WIDE_INLINE L1_WIDE __attribute__((always_inline)) static inline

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
 * where sizes vary, the only one below 256 bytes is on what the whole cache holds. */
L1_WIDE_INLINE void l1_copy_wide(struct l1 *l1, char *to, const char *from, size_t size)
{
    const size_t vector = sizeof(__m512i), round = 4 * vector;
    if (BASE_UNLIKELY((size | base_peek(&l1->long_bit)) >= L1_SHORT_SIZE)) {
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
L1_WIDE_INLINE bool l1_same_wide(const void *a, const void *b, size_t size)
{
    __mmask64 mask = _bzhi_u64(UINT64_MAX, (unsigned)size);
    if (BASE_LIKELY(size <= sizeof(__m256i)))
        return !_mm256_cmpneq_epi8_mask(_mm256_maskz_loadu_epi8((__mmask32)mask, a),
                                        _mm256_maskz_loadu_epi8((__mmask32)mask, b));
    return !_mm512_cmpneq_epi8_mask(_mm512_maskz_loadu_epi8(mask, a),
                                    _mm512_maskz_loadu_epi8(mask, b));
}

/* Inside a read. `data` is the node's. */
L1_WIDE_INLINE enum l1_finding l1_serve_wide(struct l1 *l1, struct l1_node *node, const char *data,
                                             uint64_t now_ms, uint8_t stamp, tierce_value *value)
{
    uint64_t expiry = base_peek(&node->expiry), born_ms = base_peek(&node->birth) >> 16;
    size_t size = expiry % (1 << L1_SIZE_BITS);
    if (BASE_UNLIKELY(base_peek(&node->stamp) != stamp || now_ms >= expiry >> 16 ||
                      size >= value->capacity))
        return L1_PASSED_OVER;
    char *copy = value->data;
    value->size = size;
    value->age_ms = now_ms - base_min(now_ms, born_ms);
    copy[size] = '\0';
    l1_copy_wide(l1, copy, data, size);
    l1_count_hit(l1, node, l1_local(l1, l1_self));
    return L1_HIT;
}

/* Inside a read. */
L1_WIDE_INLINE enum l1_finding l1_look_wide(struct l1 *l1, const void *key, size_t key_size,
                                            uint64_t now_ms, uint8_t stamp, tierce_value *value)
{
    uint64_t hash = l1_hash(&l1->index.hasher, key, key_size);
    struct l1_table *table = l1_index_table(&l1->index);
    struct l1_bucket *bucket = l1_home(table, hash);
    do {
        unsigned matches = l1_match(bucket, l1_tag(hash));
        for (; BASE_LIKELY(matches); matches &= matches - 1) {
            l1_ref ref = atomic_load(&bucket->refs[_tzcnt_u64(matches)]);
            if (BASE_UNLIKELY(!ref))
                continue;
            struct l1_node *node = l1_node(ref);
            l1_prefetch_lines(node, L1_USUAL_LINES); /* the copy would wait to learn its size */
            const char *found = (char *)node + L1_HEADER_SIZE;
            if (BASE_LIKELY(node->shape == key_size && l1_same_wide(key, found, key_size)))
                return l1_serve_wide(l1, node, found + key_size, now_ms, stamp, value);
            if (node->shape == L1_BOXED) {
                l1_prefetch_body(node);
                return L1_UNKNOWN;
            }
            if (node->shape > UINT8_MAX)
                return l1_is_above_floor(l1, node->words) ? L1_UNKNOWN : L1_PASSED_OVER;
        }
        if (!base_peek(&bucket->overflow)) {
            l1_ghost_prefetch(&l1->ghosts, hash);
            return L1_ABSENT;
        }
    } while (++bucket != l1_bucket(table, table->size));
    return L1_UNKNOWN;
}

/* As l1_hit, which it calls for the other cases. */
L1_WIDE_INLINE enum l1_finding l1_hit_wide(struct l1 *l1, const void *key, size_t key_size,
                                           uint64_t now_ms, uint8_t stamp, tierce_value *value)
{
    struct l1_thread *self = l1_self;
    enum l1_finding finding = L1_UNKNOWN;
    if (BASE_LIKELY(self && key_size <= L1_SHORT_KEY_SIZE)) {
        l1_announce(self);
        if (BASE_LIKELY(!base_peek(&self->parked)))
            finding = l1_look_wide(l1, key, key_size, now_ms, stamp, value);
        l1_leave(self);
    }
    return BASE_UNLIKELY(finding == L1_UNKNOWN) ? l1_hit(l1, key, key_size, now_ms, stamp, value)
                                                : finding;
}

#else

#define L1_WIDE
#define l1_hit_wide l1_hit

#endif
