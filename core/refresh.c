/* Reloads an entry before, or just after, its deadline, so that nobody has to wait for it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "core/request.h"

enum {
    RETRY_MS = 250
};

struct refresh {
    struct origin_job job;
    tierce_cache *cache;
    _Atomic uint64_t *from_ms;
    uint64_t born_ms;
    size_t key_size;
    char key[];
};

/* The chance of an early refresh rises as the deadline nears, and sooner for a slower load. */
static bool is_lucky(const struct core_request *request)
{
    double uniform = (double)((base_thread_random() >> 11) + 1) * 0x1p-53;
    double ahead_ms = -log(uniform) * (double)base_max(request->found.load_ms, 1);
    return (double)request->view.now_ms + ahead_ms >= (double)request->found.deadline_ms;
}

static bool is_due(const struct core_request *request)
{
    const struct base_cache_config *config = &request->view.cache->config;
    return request->value->stale ||
           (config->refresh_after_ms && request->value->age_ms >= config->refresh_after_ms) ||
           (config->early_refresh && is_lucky(request));
}

/* Another process may have done it already, in which case its result is in L2. */
static void reload(tierce_cache *cache, tierce_key key, uint64_t born_ms,
                   const tierce_get_options *options, _Atomic uint64_t *from_ms)
{
    struct core_request request;
    tierce_value value = {0};
    tierce_status status = core_begin_request(&request, cache, key, options, &value);
    if (status == TIERCE_OK) {
        request.counted = false;
        request.born_since_ms = born_ms + 1;
        if (!core_look(&request, 0))
            core_load(&request);
        status = request.status;
    }
    tierce_value_free(&value);
    *from_ms = status == TIERCE_OK || status == TIERCE_NOT_FOUND ? 0 : base_now_ms() + RETRY_MS;
}

static void run(struct origin_job *job)
{
    struct refresh *refresh = (struct refresh *)job;
    reload(refresh->cache, (tierce_key){refresh->key, refresh->key_size}, refresh->born_ms, NULL,
           refresh->from_ms);
}

void core_consider_refresh(const struct core_request *request)
{
    if (!is_due(request))
        return;
    struct core_request identified = *request;
    core_identify(&identified);
    tierce_cache *cache = request->view.cache;
    _Atomic uint64_t *from_ms = &cache->refresh_from_ms[(identified.id >> 1) % CORE_REFRESH_SLOTS];
    uint64_t seen_ms = *from_ms, born_ms = request->view.now_ms - request->value->age_ms;
    if (request->view.now_ms < seen_ms ||
        !atomic_compare_exchange_strong(from_ms, &seen_ms, BASE_NEVER))
        return;

    if (request->options->load) { /* which cannot be called once the get has returned */
        struct core_shard *shard = core_enter(cache);
        reload(cache, request->key, born_ms, request->options, from_ms);
        core_leave(cache, shard);
        return;
    }
    struct refresh *refresh = malloc(sizeof *refresh + request->key.size);
    if (refresh) {
        *refresh = (struct refresh){{run}, cache, from_ms, born_ms, request->key.size};
        memcpy(refresh->key, request->key.data, request->key.size);
    }
    if (!refresh || origin_pool_submit(&cache->handle->pool, &refresh->job) != TIERCE_OK)
        *from_ms = 0;
}
