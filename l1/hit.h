/* l1_hit for a caller to inline, with the vectors of wide.h or of narrow.h. The commonest hit makes
 * no call: a short key, in a node with no extra words and no body. No lock. */
#pragma once

#include "l1/lane.h"
#include "l1/narrow.h"
#include "l1/wide.h"

/* What differs between the two. It is known when compiling, so its calls are inlined; to force that
 * would fail under -Og. */
struct l1_way {
    bool (*same)(const char *a, const char *b, size_t size);
    /* Also ends the copy with a NUL, for which the value has room. */
    void (*copy)(tierce_value *value, const char *from, size_t size, _Atomic size_t *size_hint);
    enum l1_counting counting;
};

/* The end of l1_look, for the commonest node. `data` is its own. */
BASE_INLINE enum l1_finding l1_serve(struct l1_way way, struct l1 *l1, struct l1_node *node,
                                     const char *data, uint64_t now_ms, tierce_value *value)
{
    uint64_t expiry = base_peek(&node->expiry);
    size_t size = l1_expiry_size(expiry);
    if (BASE_UNLIKELY(base_peek(&node->stamp) != base_peek(&l1->stamp) ||
                      now_ms >= l1_expiry_ms(expiry) || size >= value->capacity))
        return L1_PASSED_OVER;
    value->size = size;
    value->age_ms = now_ms - base_min(now_ms, l1_node_born_ms(node));
    way.copy(value, data, size, &l1->size_hint);
    l1_count_hit(l1, node, way.counting);
    return L1_HIT;
}

/* As l1_look. */
BASE_INLINE enum l1_finding l1_look_by(struct l1_way way, struct l1 *l1, const void *key,
                                       size_t key_size, uint64_t now_ms, tierce_value *value)
{
    uint64_t hash = l1_hash(&l1->index.hasher, key, key_size);
    struct l1_table *table = l1_index_table(&l1->index);
    struct l1_bucket *bucket = l1_home(table, hash);
    do {
        unsigned matches = l1_match(bucket, l1_tag(hash));
        for (; BASE_LIKELY(matches); matches &= matches - 1) {
            l1_ref ref = atomic_load(&bucket->refs[base_lowest_bit(matches)]);
            if (BASE_UNLIKELY(!ref))
                continue;
            struct l1_node *node = l1_node(ref);
            base_prefetch(node, L1_USUAL_LINES); /* the copy would wait to learn its size */
            const char *found = (char *)node + L1_HEADER_SIZE;
            if (BASE_LIKELY(node->shape == key_size && way.same(key, found, key_size)))
                return l1_serve(way, l1, node, found + key_size, now_ms, value);
            if (node->shape > UINT8_MAX)
                return l1_look(l1, key, key_size, now_ms, value, node);
        }
        if (!base_peek(&bucket->overflow)) {
            l1_ghost_prefetch(&l1->ghosts, hash);
            return L1_ABSENT;
        }
    } while (++bucket != l1_bucket(table, table->size));
    return l1_look(l1, key, key_size, now_ms, value, NULL);
}

/* As l1_hit, which it calls for the other cases. */
BASE_INLINE enum l1_finding l1_hit_by(struct l1_way way, struct l1 *l1, const void *key,
                                      size_t key_size, uint64_t now_ms, tierce_value *value)
{
    struct l1_thread *self = l1_self;
    if (BASE_LIKELY(self && key_size <= L1_SHORT_KEY_SIZE)) {
        l1_announce(self);
        if (BASE_LIKELY(!base_peek(&self->parked))) {
            enum l1_finding finding = l1_look_by(way, l1, key, key_size, now_ms, value);
            l1_leave(l1_self); /* not `self`, which would take a register throughout */
            return finding;
        }
        l1_leave(self);
    }
    return l1_hit(l1, key, key_size, now_ms, value);
}

L1_NARROW_INLINE enum l1_finding l1_hit_narrow(struct l1 *l1, const void *key, size_t key_size,
                                               uint64_t now_ms, tierce_value *value)
{
    struct l1_way way = {l1_same_narrow, l1_copy_narrow, L1_BY_BRANCH};
    return l1_hit_by(way, l1, key, key_size, now_ms, value);
}

#ifdef __x86_64__
L1_WIDE_INLINE enum l1_finding l1_hit_wide(struct l1 *l1, const void *key, size_t key_size,
                                           uint64_t now_ms, tierce_value *value)
{
    struct l1_way way = {l1_same_wide, l1_copy_wide, L1_BY_ADDRESS};
    return l1_hit_by(way, l1, key, key_size, now_ms, value);
}
#else
#define l1_hit_wide l1_hit
#endif
