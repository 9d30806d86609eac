/* The memory may be short because of other programs, and stay so. So a cache acts once as it enters
 * a level, and its limits there have a floor: it is never worn down to nothing. */
#include "core/pressure.h"

#include <inttypes.h>

#include "base/memory.h"
#include "core/entry.h"
#include "core/sweep.h"

enum {
    WATCH_INTERVAL_MS = 1000,
    FLOOR_SHARE = 64, /* a cache that holds under this part of the memory is not its problem */
    HIGH_DIVISOR = 2,
    CRITICAL_DIVISOR = 8,
    PRIORITIES = BASE_PRIORITY_HIGH + 1
};

/* ---- One cache ---- */

static struct l1_stats stats_of(const tierce_cache *cache)
{
    struct l1_stats stats;
    l1_get_stats(cache->l1, &stats);
    return stats;
}

static enum l1_cause halve_life(void *now_ms, const struct l1_item *item, unsigned heat)
{
    (void)heat;
    bool slides = item->extra_count && item->extra[CORE_EXTRA_IDLE_TTL_MS];
    l1_hasten(item,
              core_halfway_ms(slides ? *(uint64_t *)now_ms : item->born_ms, item->expires_ms));
    if (item->extra_count) {
        _Atomic uint64_t *deadline_ms = &item->extra[CORE_EXTRA_DEADLINE_MS];
        base_lower(deadline_ms, core_halfway_ms(item->born_ms, *deadline_ms));
    }
    return L1_KEEP;
}

static void halve_lives(tierce_cache *cache)
{
    uint64_t cursor = 0, now_ms = base_now_ms();
    l1_scan(cache->l1, &cursor, SIZE_MAX, halve_life, &now_ms);
    core_expect_in_l1(cache, now_ms);
}

static void tighten(tierce_cache *cache, uint64_t divisor, uint64_t most_bytes)
{
    const struct base_cache_config *config = &cache->config;
    if (config->max_bytes)
        most_bytes = base_min(most_bytes, config->max_bytes / divisor);
    l1_set_limits(cache->l1, (config->max_entries + divisor - 1) / divisor, base_max(most_bytes, 1),
                  L1_PRESSURE);
}

static void press(tierce_cache *cache, enum core_pressure level, uint64_t memory_bytes)
{
    enum core_pressure before = cache->pressure;
    if (level == before)
        return;
    uint64_t floor_bytes = memory_bytes / FLOOR_SHARE;
    if (level == CORE_PRESSURE_NORMAL) {
        l1_set_limits(cache->l1, cache->config.max_entries, cache->config.max_bytes, L1_SIZE);
    } else if (level == CORE_PRESSURE_HIGH) {
        tighten(cache, HIGH_DIVISOR, base_max(floor_bytes, stats_of(cache).bytes / 4 * 3));
        if (before == CORE_PRESSURE_NORMAL)
            halve_lives(cache);
    } else {
        l1_clear(cache->l1, L1_PRESSURE);
        tighten(cache, CRITICAL_DIVISOR, floor_bytes);
    }
    cache->pressure = level;
    core_release_memory(cache);
}

/* ---- The handle ---- */

static enum core_pressure level_of(const struct base_memory_config *config, uint64_t percent,
                                   enum core_pressure before)
{
    uint64_t margin = config->hysteresis_percent;
    if (percent + (before >= CORE_PRESSURE_CRITICAL ? margin : 0) >= config->critical_percent)
        return CORE_PRESSURE_CRITICAL;
    if (percent + (before >= CORE_PRESSURE_HIGH ? margin : 0) >= config->high_percent)
        return CORE_PRESSURE_HIGH;
    return CORE_PRESSURE_NORMAL;
}

/* Adds the next priority whose caches hold anything to those that are emptied. */
static void escalate(const tierce *t, struct core_watch *watch)
{
    unsigned next = PRIORITIES;
    for (unsigned i = 0; i < t->cache_count; i++) {
        unsigned priority = t->caches[i]->config.priority;
        if (priority >= watch->priorities_emptied && stats_of(t->caches[i]).entries)
            next = (unsigned)base_min(next, priority);
    }
    if (next < PRIORITIES)
        watch->priorities_emptied = next + 1;
}

static void announce(const tierce *t, enum core_pressure level, uint64_t percent,
                     uint64_t limit_bytes)
{
    static const struct {
        tierce_log_level level;
        const char *name, *effect;
    } notices[] = {
        [CORE_PRESSURE_NORMAL] = {TIERCE_LOG_INFO, "over", "TTLs and limits are as configured"},
        [CORE_PRESSURE_HIGH] = {TIERCE_LOG_WARNING, "high", "TTLs are halved and limits tightened"},
        [CORE_PRESSURE_CRITICAL] = {TIERCE_LOG_ERROR, "critical",
                                    "caches are being emptied, lowest priority first"},
    };
    base_log(&t->log, notices[level].level,
             "memory pressure is %s, with %" PRIu64 "%% of %" PRIu64 " MiB in use: %s",
             notices[level].name, percent, limit_bytes >> 20, notices[level].effect);
}

void core_watch_memory(tierce *t, struct core_watch *watch)
{
    const struct base_memory_config *config = &t->config.memory;
    struct base_memory memory;
    uint64_t now_ms = base_now_ms();
    if (now_ms < watch->due_ms)
        return;
    watch->due_ms = now_ms + WATCH_INTERVAL_MS;
    if (!base_memory_read(&memory))
        return;

    uint64_t percent = (uint64_t)((__uint128_t)memory.used_bytes * 100 / memory.limit_bytes);
    enum core_pressure before = t->pressure, level = level_of(config, percent, before);
    if (level != before)
        announce(t, level, percent, memory.limit_bytes);
    if (level != CORE_PRESSURE_CRITICAL)
        watch->priorities_emptied = 0;
    else if (percent >= config->critical_percent)
        escalate(t, watch);

    for (unsigned i = 0; i < t->cache_count; i++) {
        tierce_cache *cache = t->caches[i];
        bool spared = level == CORE_PRESSURE_CRITICAL &&
                      (unsigned)cache->config.priority >= watch->priorities_emptied;
        press(cache, spared ? CORE_PRESSURE_HIGH : level, memory.limit_bytes);
    }
    t->pressure = level;
}
