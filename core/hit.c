/* The plain L1 hit: nothing has changed on the host, and the lease and the entry have time left. */
#include "base/clock.h"
#include "base/status.h"
#include "core/request.h"
#include "l1/l1.h"

/* The time comes first: in a forked child it is zero, and the rest is the parent's. */
static inline bool is_plain(tierce_cache *cache, uint64_t now_ms)
{
    return now_ms < atomic_load_explicit(&cache->plain_until_ms, memory_order_acquire) &&
           atomic_load_explicit(atomic_load_explicit(&cache->pulse, memory_order_acquire),
                                memory_order_acquire) ==
               atomic_load_explicit(&cache->seen_pulse, memory_order_acquire);
}

static inline bool hit(tierce_cache *cache, const void *key, size_t key_size, uint64_t now_ms,
                       tierce_value *value)
{
    if (!l1_hit(cache->l1, key, key_size, now_ms,
                atomic_load_explicit(&cache->stamp, memory_order_relaxed), value))
        return false;
    value->stale = false;
    value->tier = TIERCE_TIER_L1;
    return true;
}

tierce_status tierce_get_with(tierce_cache *cache, const void *key, size_t key_size,
                              const tierce_get_options *options, tierce_value *value)
{
    uint64_t now_ms = base_now_ms();
    if (cache && key && value && !(options && options->borrow) && is_plain(cache, now_ms) &&
        hit(cache, key, key_size, now_ms, value))
        return TIERCE_OK;
    return core_get(cache, key, key_size, options, value);
}

tierce_status tierce_get(tierce_cache *cache, const void *key, size_t key_size, tierce_value *value)
{
    return tierce_get_with(cache, key, key_size, NULL, value);
}

tierce_status tierce_get_many(tierce_cache *cache, const tierce_key *keys, size_t count,
                              tierce_value *values, tierce_status *statuses)
{
    if (!cache || (count && (!keys || !values || !statuses)))
        return base_fail(TIERCE_INVALID, "an argument of tierce_get_many is NULL");
    uint64_t now_ms = base_now_ms();
    bool plain = is_plain(cache, now_ms), all = true;
    for (size_t i = 0; i < count; i++) {
        bool found =
            plain && keys[i].data && hit(cache, keys[i].data, keys[i].size, now_ms, &values[i]);
        statuses[i] = found ? TIERCE_OK : TIERCE_NOT_FOUND;
        all &= found;
    }
    return all ? TIERCE_OK : core_get_many(cache, keys, count, values, statuses);
}
