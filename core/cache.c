#include "core/cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/status.h"
#include "core/seat.h"
#include "core/warm.h"
#include "l1/l1.h"

tierce_status core_cache_create(tierce *t, struct base_cache_config *config, tierce_cache **out)
{
    if (t->cache_count == BASE_MAX_CACHES)
        return base_fail(TIERCE_TOO_LARGE, "cache %s: a handle holds at most %d caches",
                         config->name, BASE_MAX_CACHES);
    tierce_cache *cache = aligned_alloc(_Alignof(tierce_cache), sizeof *cache);
    if (!cache)
        return base_no_memory();
    memset(cache, 0, sizeof *cache);
    cache->handle = t;
    cache->index = t->cache_count;
    cache->config = *config;
    cache->plain = !config->early_refresh && !config->refresh_after_ms && !config->audit_one_in;
    *config = (struct base_cache_config){0};
    *out = cache;
    return TIERCE_OK;
}

tierce_status core_cache_start(tierce_cache *cache)
{
    if (cache->l1)
        return TIERCE_OK;
    origin_flights_init(&cache->flights);
    cache->sweep = (struct host_sweep){.expiry_ms = BASE_NEVER};
    memset(cache->refresh_from_ms, 0, sizeof cache->refresh_from_ms);
    return l1_create(cache->config.policy, cache->config.max_entries, cache->config.max_bytes,
                     &cache->l1);
}

void core_cache_abandon(tierce_cache *cache)
{
    cache->plain_until_ms = 0;
    cache->seen_pulse = 0;
    cache->l1 = NULL;
    memset(cache->shards, 0, sizeof cache->shards);
    cache->pressure = CORE_PRESSURE_NORMAL;
    core_warm_after_fork(cache);
    memset(cache->shared, 0, sizeof cache->shared);
    memset(cache->told, 0, sizeof cache->told);
}

bool core_cache_is_busy(const tierce_cache *cache)
{
    for (int i = 0; i < CORE_SHARDS; i++)
        if (cache->shards[i].busy)
            return true;
    return false;
}

void core_cache_free(tierce_cache *cache)
{
    for (struct core_origin *origin = cache->origin, *older; origin; origin = older) {
        older = origin->older;
        free(origin);
    }
    core_warm_free(cache);
    if (cache->l1)
        l1_destroy(cache->l1);
    base_config_free_cache(&cache->config);
    free(cache);
}

tierce_cache *tierce_cache_named(tierce *t, const char *name)
{
    for (unsigned i = 0; t && name && i < t->cache_count; i++)
        if (strcmp(t->caches[i]->config.name, name) == 0)
            return t->caches[i];
    base_set_error("there is no cache named %s", name ? name : "NULL");
    return NULL;
}

static tierce_status add_locked(tierce *t, struct base_cache_config *config, tierce_cache **out)
{
    if (tierce_cache_named(t, config->name))
        return base_fail(TIERCE_INVALID, "there is already a cache named %s", config->name);
    tierce_cache *cache;
    tierce_status status = core_cache_create(t, config, &cache);
    if (status != TIERCE_OK)
        return status;
    status = core_cache_start(cache);
    if (status == TIERCE_OK)
        status = core_seat_add_cache(t, cache);
    if (status != TIERCE_OK) {
        core_cache_free(cache);
        return status;
    }
    t->caches[cache->index] = cache;
    t->cache_count++;
    *out = cache;
    return TIERCE_OK;
}

tierce_status tierce_cache_add(tierce *t, const char *name, const char *config_json,
                               tierce_cache **out)
{
    if (!t || !name)
        return base_fail(TIERCE_INVALID, "the %s is NULL", t ? "name" : "handle");
    struct base_cache_config config;
    tierce_status status = base_config_parse_cache(&t->config, name, config_json, &config);
    if (status != TIERCE_OK)
        return status;
    pthread_mutex_lock(&t->lock);
    tierce_cache *cache;
    status = add_locked(t, &config, &cache);
    pthread_mutex_unlock(&t->lock);
    base_config_free_cache(&config);
    if (status != TIERCE_OK)
        return status;
    core_warm_opened(cache);
    if (out)
        *out = cache;
    return TIERCE_OK;
}

/* Replaces the one callback that `change` gives, and keeps the other. */
static tierce_status set_origin(tierce_cache *cache, struct core_origin change)
{
    if (!cache || (!change.load && !change.load_many))
        return base_fail(TIERCE_INVALID, "the %s is NULL", cache ? "origin" : "cache");
    struct core_origin *origin = malloc(sizeof *origin);
    if (!origin)
        return base_no_memory();
    struct core_origin *older = cache->origin;
    do {
        *origin = change;
        origin->older = older;
        if (older && change.load) {
            origin->load_many = older->load_many;
            origin->many_arg = older->many_arg;
        } else if (older) {
            origin->load = older->load;
            origin->arg = older->arg;
        }
    } while (!atomic_compare_exchange_weak(&cache->origin, &older, origin));
    if (!older)
        core_warm_from_origin(cache);
    return TIERCE_OK;
}

tierce_status tierce_set_origin(tierce_cache *cache, tierce_load_fn load, void *arg)
{
    return set_origin(cache, (struct core_origin){.load = load, .arg = arg});
}

tierce_status tierce_set_batch_origin(tierce_cache *cache, tierce_load_many_fn load, void *arg)
{
    return set_origin(cache, (struct core_origin){.load_many = load, .many_arg = arg});
}
