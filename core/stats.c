#include "core/stats.h"

#include <assert.h>

#include "base/clock.h"
#include "base/status.h"
#include "host/figures.h"
#include "host/outbox.h"
#include "host/relay.h"
#include "l1/l1.h"

void core_read_figures(tierce_cache *cache, struct core_figures *figures)
{
    struct l1_stats l1;
    l1_get_stats(cache->l1, &l1);
    *figures = (struct core_figures){
        .counts = {[BASE_COUNTER_l1_hits] = l1.hits,
                   [BASE_COUNTER_evicted_expired] = l1.evicted[L1_EXPIRED],
                   [BASE_COUNTER_evicted_size] = l1.evicted[L1_SIZE],
                   [BASE_COUNTER_evicted_invalidated] = l1.evicted[L1_INVALIDATED],
                   [BASE_COUNTER_evicted_pressure] = l1.evicted[L1_PRESSURE]},
        .entries = l1.entries,
        .bytes = l1.bytes};
    for (int shard = 0; shard < CORE_SHARDS; shard++)
        for (int i = 0; i < BASE_COUNTER_COUNT; i++)
            figures->counts[i] +=
                atomic_load_explicit(&cache->shards[shard].counts[i], memory_order_relaxed);
}

void core_cache_stats(const struct core_figures *figures, tierce_stats *stats)
{
#define X(name, help) stats->name = figures->counts[BASE_COUNTER_##name];
    BASE_COUNTERS(X)
#undef X
    stats->loads = 0;
    for (int bucket = 0; bucket < BASE_LOAD_BUCKETS; bucket++)
        stats->loads += figures->counts[BASE_COUNTER_load_bucket + bucket];
    stats->entries = figures->entries;
    stats->bytes = figures->bytes;
    uint64_t hits = stats->l1_hits + stats->l2_hits;
    stats->hit_rate = hits ? (double)hits / ((double)hits + (double)stats->misses) : 0;
}

static void read_bus(const struct core_seat *seat, tierce_stats *stats)
{
    const struct host_control *control = seat->host.control;
    uint64_t newest = control->bus_newest, synced_ms = control->synced_ms;
    stats->bus_events = control->bus_events;
    stats->bus_lag = newest - base_min(host_get_cursor(&seat->host).sequence, newest);
    stats->bus_gaps = control->bus_gaps;
    stats->bus_replays = control->bus_replays;
    stats->bus_flushes = control->bus_flushes;
    stats->outbox_age_ms = host_outbox_age_ms(&seat->host);
    uint64_t end_ms = synced_ms ? synced_ms + seat->handle->config.bus.max_staleness_ms : 0;
    stats->lease_left_ms = end_ms - base_min(base_now_ms(), end_ms);
}

void core_host_stats(struct core_seat *seat, tierce_stats *stats)
{
    if (seat->handle->bus)
        read_bus(seat, stats);
    struct l2_stats l2 = {0};
    if (seat->l2)
        l2_get_stats(seat->l2, &l2);
    stats->l2_entries = l2.entries;
    stats->l2_bytes = l2.bytes;
    stats->l2_max_bytes = l2.max_bytes;
    stats->l2_evictions = l2.evictions;
    stats->l2_damaged_records = l2.damaged_records;
    stats->l2_faults = seat->host.control->l2_faults;
    stats->pressure = seat->handle->pressure;
}

void core_share_figures(struct core_seat *seat)
{
    static_assert((int)BASE_COUNTER_COUNT <= (int)HOST_TOTALS,
                  "the control file has room for them");
    tierce *t = seat->handle;
    for (unsigned i = 0; seat->host.directory && i < t->cache_count; i++) {
        tierce_cache *cache = t->caches[i];
        unsigned number = seat->numbers[i];
        if (!number || core_is_retired(seat))
            return;
        struct core_figures figures;
        core_read_figures(cache, &figures);
        host_add_totals(&seat->host, number, figures.counts, cache->shared, BASE_COUNTER_COUNT);
        host_set_gauges(&seat->host, number, figures.entries, figures.bytes, t->pressure);
    }
}

tierce_status tierce_get_stats(tierce_cache *cache, tierce_stats *stats)
{
    if (!cache || !stats)
        return base_fail(TIERCE_INVALID, "the %s is NULL", cache ? "place for the stats" : "cache");
    *stats = (tierce_stats){0};
    struct core_view view;
    tierce_status status = core_see(cache, &view);
    if (status != TIERCE_OK)
        return status;
    struct core_figures figures;
    core_read_figures(cache, &figures);
    core_cache_stats(&figures, stats);
    core_host_stats(view.seat, stats);
    return TIERCE_OK;
}
