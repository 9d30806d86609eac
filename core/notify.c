#include "core/notify.h"

#include <unistd.h>

#include "core/stats.h"

static const struct {
    enum base_counter counter;
    tierce_event_kind kind;
    const char *cause;
} sources[] = {
    {BASE_COUNTER_misses, TIERCE_EVENT_MISS, "not_cached"},
    {BASE_COUNTER_evicted_expired, TIERCE_EVENT_EVICTED, "expired"},
    {BASE_COUNTER_evicted_size, TIERCE_EVENT_EVICTED, "size"},
    {BASE_COUNTER_evicted_pressure, TIERCE_EVENT_EVICTED, "pressure"},
    {BASE_COUNTER_evicted_invalidated, TIERCE_EVENT_INVALIDATED, "invalidated"},
};

static void tell_of_cache(const tierce_options *options, tierce_cache *cache)
{
    struct core_view view;
    if (core_see(cache, &view) != TIERCE_OK)
        return;
    struct core_figures figures;
    core_read_figures(cache, &figures);
    for (size_t i = 0; i < BASE_COUNT(sources); i++) {
        uint64_t count = figures.counts[sources[i].counter];
        uint64_t *told = &cache->told[sources[i].counter];
        if (count <= *told)
            continue;
        tierce_event event = {sources[i].kind, cache->config.name, sources[i].cause, count - *told};
        *told = count;
        options->on_event(options->arg, &event);
    }
}

static void tell(tierce *t)
{
    static const char *const levels[] = {"normal", "high", "critical"};
    unsigned pressure = t->pressure;
    if (pressure != t->told_pressure) {
        t->told_pressure = pressure;
        t->options.on_event(t->options.arg,
                            &(tierce_event){TIERCE_EVENT_PRESSURE, NULL, levels[pressure], 1});
    }
    for (unsigned i = 0; i < t->cache_count; i++)
        tell_of_cache(&t->options, t->caches[i]);
}

void core_notify(tierce *t)
{
    if (!t->options.on_event || atomic_exchange(&t->telling, true))
        return;
    tell(t);
    t->telling = false;
}

void core_notify_last(tierce *t)
{
    if (!t->options.on_event)
        return;
    while (atomic_exchange(&t->telling, true))
        usleep(1000);
    tell(t);
}
