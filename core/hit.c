/* The plain L1 hit: nothing has changed on the host, and the lease and the entry have time left.
 * Each call is compiled once for each kind of vectors. No locks. */
#include "l1/hit.h"

#include "base/clock.h"
#include "base/status.h"
#include "core/request.h"

/* The time comes first: in a forked child it is zero, and the rest is the parent's. */
static inline bool is_plain(tierce_cache *cache, uint64_t now_ms)
{
    return now_ms < atomic_load_explicit(&cache->plain_until_ms, memory_order_acquire) &&
           atomic_load_explicit(atomic_load_explicit(&cache->pulse, memory_order_acquire),
                                memory_order_acquire) ==
               atomic_load_explicit(&cache->seen_pulse, memory_order_acquire);
}

typedef enum l1_finding hit_fn(struct l1 *l1, const void *key, size_t key_size, uint64_t now_ms,
                               tierce_value *value);

BASE_INLINE enum l1_finding answer(hit_fn *hit, tierce_cache *cache, const void *key,
                                   size_t key_size, uint64_t now_ms, tierce_value *value)
{
    enum l1_finding finding =
        BASE_LIKELY(key) ? hit(cache->l1, key, key_size, now_ms, value) : L1_PASSED_OVER;
    if (BASE_LIKELY(finding == L1_HIT)) {
        value->stale = false;
        value->tier = TIERCE_TIER_L1;
    }
    return finding;
}

BASE_INLINE tierce_status get(hit_fn *hit, tierce_cache *cache, const void *key, size_t key_size,
                              const tierce_get_options *options, tierce_value *value)
{
    uint64_t now_ms = base_now_ms();
    enum l1_finding finding = L1_PASSED_OVER;
    if (BASE_LIKELY(cache && value && !(options && options->borrow) && is_plain(cache, now_ms)))
        finding = answer(hit, cache, key, key_size, now_ms, value);
    return BASE_LIKELY(finding == L1_HIT)
               ? TIERCE_OK
               : core_get(cache, key, key_size, options, value,
                          (struct core_glance){now_ms, finding == L1_ABSENT});
}

BASE_INLINE tierce_status get_many(hit_fn *hit, tierce_cache *cache, const tierce_key *keys,
                                   size_t count, tierce_value *values, tierce_status *statuses)
{
    uint64_t now_ms = base_now_ms();
    bool plain = is_plain(cache, now_ms), all = true;
    for (size_t i = 0; i < count; i++) {
        if (plain && i % L1_PREFETCH_KEYS == 0)
            l1_prefetch(cache->l1, keys + i, base_min(count - i, L1_PREFETCH_KEYS));
        bool found =
            plain && answer(hit, cache, keys[i].data, keys[i].size, now_ms, &values[i]) == L1_HIT;
        statuses[i] = found ? TIERCE_OK : TIERCE_NOT_FOUND;
        all &= found;
    }
    return all ? TIERCE_OK : core_get_many(cache, keys, count, values, statuses);
}

/* Not inlined, so that each public call is a bare jump. */
#define DEFINE_CALLS(kind, target, hit)                                                            \
    target BASE_APART static tierce_status get_##kind(tierce_cache *cache, const void *key,        \
                                                      size_t key_size, tierce_value *value)        \
    {                                                                                              \
        return get(hit, cache, key, key_size, NULL, value);                                        \
    }                                                                                              \
    target BASE_APART static tierce_status get_with_##kind(                                        \
        tierce_cache *cache, const void *key, size_t key_size, const tierce_get_options *options,  \
        tierce_value *value)                                                                       \
    {                                                                                              \
        return get(hit, cache, key, key_size, options, value);                                     \
    }                                                                                              \
    target BASE_APART static tierce_status get_many_##kind(                                        \
        tierce_cache *cache, const tierce_key *keys, size_t count, tierce_value *values,           \
        tierce_status *statuses)                                                                   \
    {                                                                                              \
        return get_many(hit, cache, keys, count, values, statuses);                                \
    }

DEFINE_CALLS(wide, L1_WIDE, l1_hit_wide)
DEFINE_CALLS(narrow, L1_NARROW, l1_hit_narrow)
DEFINE_CALLS(scalar, , l1_hit)

#define CALL_BEST(name, ...)                                                                       \
    (BASE_LIKELY(base_peek(&l1_vectors) == L1_WIDE_VECTORS)     ? name##_wide(__VA_ARGS__)         \
     : BASE_LIKELY(base_peek(&l1_vectors) == L1_NARROW_VECTORS) ? name##_narrow(__VA_ARGS__)       \
                                                                : name##_scalar(__VA_ARGS__))

tierce_status tierce_get(tierce_cache *cache, const void *key, size_t key_size, tierce_value *value)
{
    return CALL_BEST(get, cache, key, key_size, value);
}

tierce_status tierce_get_with(tierce_cache *cache, const void *key, size_t key_size,
                              const tierce_get_options *options, tierce_value *value)
{
    return CALL_BEST(get_with, cache, key, key_size, options, value);
}

tierce_status tierce_get_many(tierce_cache *cache, const tierce_key *keys, size_t count,
                              tierce_value *values, tierce_status *statuses)
{
    if (!cache || (count && (!keys || !values || !statuses)))
        return base_fail(TIERCE_INVALID, "an argument of tierce_get_many is NULL");
    return CALL_BEST(get_many, cache, keys, count, values, statuses);
}
