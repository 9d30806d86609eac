/* The commonest hit, for a caller to inline: a short key, in a node with no extra words and no
 * body, on a processor with AVX-512. Masked vectors compare and copy it with no call. No lock. */
#pragma once

#include "l1/lane.h"

#ifdef __x86_64__
#include <immintrin.h>

#define L1_WIDE __attribute__((target("avx512f,avx512bw,avx512vl,bmi,bmi2")))
#define L1_WIDE_INLINE L1_WIDE __attribute__((always_inline)) static inline

/* Whether L1_WIDE code can run. Processors older than VBMI2 slow their clock for it. */
static inline bool l1_is_wide(void)
{
    return __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("bmi2");
}

L1_WIDE_INLINE __mmask64 l1_first_bytes(size_t size)
{
    return _bzhi_u64(UINT64_MAX, (unsigned)size);
}

L1_WIDE_INLINE void l1_copy_vector(char *to, const char *from, size_t at)
{
    _mm512_storeu_si512(to + at, _mm512_loadu_si512(from + at));
}

/* A branch on the size resolves late, and often wrongly, so few are taken: a round copies two
 * vectors, to aligned addresses. */
L1_WIDE_INLINE void l1_copy_wide(char *to, const char *from, size_t size)
{
    const size_t vector = sizeof(__m512i), last = size - vector;
    if (BASE_UNLIKELY(size < vector)) {
        __mmask64 mask = l1_first_bytes(size);
        _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
        return;
    }
    if (BASE_UNLIKELY(last > vector))
        for (size_t at = vector - (uintptr_t)to % vector; at < last; at += 2 * vector) {
            l1_copy_vector(to, from, at);
            l1_copy_vector(to, from, base_min(at + vector, last));
        }
    l1_copy_vector(to, from, last);
    l1_copy_vector(to, from, 0);
}

/* Inside a read. NULL if there is no plain node; then *finding is the answer, or is left alone if
 * l1_hit must give it. */
L1_WIDE_INLINE struct l1_node *l1_find_wide(struct l1 *l1, const void *key, size_t key_size,
                                            enum l1_finding *finding)
{
    uint64_t hash = l1_hash(&l1->index.hasher, key, key_size);
    struct l1_table *table = l1_index_table(&l1->index);
    struct l1_bucket *bucket = l1_home(table, hash);
    __mmask64 mask = l1_first_bytes(key_size);
    __m512i wanted = _mm512_maskz_loadu_epi8(mask, key);
    enum l1_finding so_far = L1_ABSENT;
    do {
        unsigned matches = l1_match(bucket, l1_tag(hash));
        for (; BASE_LIKELY(matches); matches &= matches - 1) {
            l1_ref ref = atomic_load(&bucket->refs[_tzcnt_u64(matches)]);
            if (BASE_UNLIKELY(!ref))
                continue;
            struct l1_node *node = l1_node(ref);
            l1_node_prefetch(node, L1_USUAL_LINES); /* the copy would wait to learn its size */
            if (BASE_LIKELY(
                    node->shape == key_size &&
                    !_mm512_cmpneq_epi8_mask(wanted, _mm512_maskz_loadu_epi8(mask, node->plain))))
                return node;
            if (node->shape == L1_BOXED)
                return NULL;
            if (node->shape > UINT8_MAX)
                so_far = L1_PASSED_OVER;
        }
        if (!base_peek(&bucket->overflow)) {
            l1_expect(l1, hash);
            *finding = so_far;
            return NULL;
        }
    } while (++bucket != l1_bucket(table, table->size));
    return NULL;
}

/* Inside a read. */
L1_WIDE_INLINE bool l1_serve_wide(struct l1_node *node, size_t key_size, uint64_t now_ms,
                                  uint8_t stamp, tierce_value *value)
{
    uint64_t expiry = base_peek(&node->expiry), born_ms = base_peek(&node->birth) >> 16;
    size_t size = expiry % (1 << L1_SIZE_BITS);
    if (BASE_UNLIKELY(base_peek(&node->stamp) != stamp || now_ms >= expiry >> 16 ||
                      size >= value->capacity))
        return false;
    char *data = value->data;
    value->size = size;
    value->age_ms = now_ms - base_min(now_ms, born_ms);
    data[size] = '\0';
    l1_copy_wide(data, (char *)node + L1_HEADER_SIZE + key_size, size);
    return true;
}

/* As l1_hit, which it calls for the other cases. */
L1_WIDE_INLINE enum l1_finding l1_hit_wide(struct l1 *l1, const void *key, size_t key_size,
                                           uint64_t now_ms, uint8_t stamp, tierce_value *value)
{
    struct l1_thread *self = l1_self;
    enum l1_finding finding = L1_HIT; /* for all that is known yet */
    if (BASE_LIKELY(self && key_size <= L1_SHORT_KEY_SIZE)) {
        l1_announce(self);
        struct l1_node *node = BASE_UNLIKELY(base_peek(&self->parked))
                                   ? NULL
                                   : l1_find_wide(l1, key, key_size, &finding);
        if (BASE_LIKELY(node)) {
            bool hit = l1_serve_wide(node, key_size, now_ms, stamp, value);
            if (BASE_LIKELY(hit))
                l1_count_hit(l1, node, &self->locals[l1->number]);
            l1_leave(self);
            return hit ? L1_HIT : L1_PASSED_OVER;
        }
        l1_leave(self);
    }
    return finding == L1_HIT ? l1_hit(l1, key, key_size, now_ms, stamp, value) : finding;
}

#else

#define L1_WIDE
#define l1_is_wide() false
#define l1_hit_wide l1_hit

#endif
