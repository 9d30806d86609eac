/* Anybody may ask for steps by adding them to `wanted`. One background job at a time takes them, on
 * a thread of tierce.warmers; the keeper only starts that job. Nothing here takes a lock. */
#include "core/warm.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/status.h"
#include "core/fetch.h"
#include "core/hottest.h"
#include "core/key_list.h"
#include "l1/l1.h"

/* In the order in which they are taken. */
enum step {
    FORGET = 1 << 0, /* the hottest keys */
    NOTE = 1 << 1,
    FROM_L2 = 1 << 2,
    KEYS = 1 << 3,
    HOTTEST = 1 << 4,
    WARMER = 1 << 5,
    AFRESH = 1 << 6, /* with the others: reload what is cached already */
    FILLING = FROM_L2 | KEYS | HOTTEST | WARMER
};

enum {
    NOTE_INTERVAL_MS = 1000,
    ENTRIES_PER_MS = 20, /* a large L1 is noted less often */
    SAVE_INTERVAL_MS = 30000
};

/* Never changed once a cache points to it. */
struct core_warmer {
    tierce_status (*warm)(void *arg, tierce_cache *cache);
    void *arg;
    struct core_warmer *older;
};

struct job {
    struct origin_job job;
    tierce_cache *cache;
};

/* The steps that the cache asks for, and has the means for. */
static unsigned possible_steps(const tierce_cache *cache)
{
    const struct base_cache_config *config = &cache->config;
    return (config->warm_from_l2 ? FROM_L2 : 0) |
           (cache->origin && config->warm_keys.count ? KEYS : 0) |
           (cache->origin && config->warm_hottest ? HOTTEST : 0) |
           (cache->warming.warmer ? WARMER : 0);
}

/* ---- Taking steps ---- */

static void fetch_warm_keys(tierce_cache *cache, uint64_t born_since_ms)
{
    const struct base_strings *keys = &cache->config.warm_keys;
    struct base_buffer list = {0};
    for (size_t i = 0; i < keys->count; i++)
        core_key_list_add(&list, (tierce_key){keys->items[i], strlen(keys->items[i])});
    core_fetch(cache, core_key_list_all(&list), born_since_ms);
    base_buffer_free(&list);
}

static tierce_status call_warmer(tierce_cache *cache)
{
    const struct core_warmer *warmer = cache->warming.warmer;
    tierce_status status = warmer->warm(warmer->arg, cache);
    if (status != TIERCE_OK)
        base_set_error("cache %s: the warmer failed with status %d", cache->config.name, status);
    return status;
}

/* Returns the warmer's status. A reload spares what is under half an interval old, so that a host's
 * processes share the loads. */
static tierce_status fill(tierce_cache *cache, unsigned steps, tierce_key hottest)
{
    uint64_t interval_ms = cache->config.warm_interval_ms, now_ms = base_now_ms();
    uint64_t born_since_ms = steps & AFRESH ? now_ms - base_min(now_ms, interval_ms / 2) : 0;
    if (steps & FROM_L2)
        core_fetch_best_of_l2(cache);
    if (steps & KEYS)
        fetch_warm_keys(cache, born_since_ms);
    if (steps & HOTTEST)
        core_fetch(cache, hottest, born_since_ms);
    bool calls = steps & WARMER && !core_is_closing(cache->handle);
    tierce_status status = calls ? call_warmer(cache) : TIERCE_OK;
    if (steps & AFRESH || !cache->warming.again_ms)
        cache->warming.again_ms = base_after(base_now_ms(), interval_ms);
    return status;
}

static void note(tierce_cache *cache)
{
    core_hottest_note(cache);
    uint64_t now_ms = base_now_ms();
    if (now_ms >= cache->warming.save_ms) {
        core_hottest_save(cache);
        cache->warming.save_ms = now_ms + SAVE_INTERVAL_MS;
    }
}

static void run(struct origin_job *job)
{
    tierce_cache *cache = ((struct job *)job)->cache;
    struct core_warming *warming = &cache->warming;
    warming->taken = warming->wanted;
    unsigned steps = atomic_exchange(&warming->wanted, 0);
    if (steps & FORGET)
        core_hottest_forget(cache);
    if (steps & NOTE)
        note(cache);
    tierce_key hottest = steps & HOTTEST ? core_hottest_keys(cache) : (tierce_key){0};
    if (steps & FILLING && fill(cache, steps, hottest) != TIERCE_OK)
        base_log(&cache->handle->log, TIERCE_LOG_WARNING, "%s", tierce_last_error());
    warming->taken = 0;
    warming->runners--;
}

/* If it cannot be started now, the keeper tries again. */
static void start_job(tierce_cache *cache)
{
    struct core_warming *warming = &cache->warming;
    unsigned none = 0;
    if (!warming->wanted || cache->pressure == CORE_PRESSURE_CRITICAL ||
        !atomic_compare_exchange_strong(&warming->runners, &none, 1))
        return;
    struct job *job = malloc(sizeof *job);
    if (job)
        *job = (struct job){{run}, cache};
    if (!job || origin_pool_submit(&cache->handle->warmers, &job->job) != TIERCE_OK)
        warming->runners--;
}

static tierce_status warm_here(tierce_cache *cache, unsigned steps)
{
    struct core_shard *shard = core_enter(cache);
    cache->warming.runners++;
    struct base_buffer hottest = {0};
    if (steps & HOTTEST)
        core_hottest_read_file(cache, &hottest);
    tierce_status status = fill(cache, steps, core_key_list_all(&hottest));
    base_buffer_free(&hottest);
    cache->warming.runners--;
    core_leave(cache, shard);
    return status;
}

static tierce_status ask(tierce_cache *cache, unsigned steps)
{
    steps &= possible_steps(cache);
    if (!steps)
        return TIERCE_OK;
    struct core_view view;
    tierce_status status = core_see(cache, &view); /* A forked child gets its keeper here. */
    if (status != TIERCE_OK)
        return status;
    if (!cache->config.warm_in_background)
        return warm_here(cache, steps);
    cache->warming.wanted |= steps;
    start_job(cache);
    return TIERCE_OK;
}

/* ---- Occasions ---- */

void core_warm_opened(tierce_cache *cache)
{
    struct core_view view;
    if (cache->config.warm_hottest && core_see(cache, &view) == TIERCE_OK)
        cache->warming.generation = view.shared->generation;
    ask(cache, FROM_L2);
}

void core_warm_from_origin(tierce_cache *cache)
{
    ask(cache, KEYS | HOTTEST);
}

tierce_status tierce_set_warmer(tierce_cache *cache,
                                tierce_status (*warm)(void *arg, tierce_cache *cache), void *arg)
{
    if (!cache || !warm)
        return base_fail(TIERCE_INVALID, "the %s is NULL", cache ? "warmer" : "cache");
    struct core_warmer *warmer = malloc(sizeof *warmer);
    if (!warmer)
        return base_no_memory();
    *warmer = (struct core_warmer){warm, arg, cache->warming.warmer};
    while (!atomic_compare_exchange_weak(&cache->warming.warmer, &warmer->older, warmer))
        ;
    return ask(cache, WARMER);
}

/* Every kind of flush gives the cache a new generation, and so do new files. */
static void follow_hottest(const struct core_view *view)
{
    tierce_cache *cache = view->cache;
    struct core_warming *warming = &cache->warming;
    uint64_t generation = view->shared->generation;
    uint64_t before = atomic_exchange(&warming->generation, generation);
    if (before && before != generation)
        warming->wanted |= generation == view->shared->dropped_generation
                               ? FORGET
                               : HOTTEST & possible_steps(cache);

    if (view->now_ms < warming->note_ms)
        return;
    struct l1_stats stats;
    l1_get_stats(cache->l1, &stats);
    uint64_t activity = stats.hits + stats.entries + stats.evicted[L1_SIZE];
    if (stats.entries && activity != warming->activity)
        warming->wanted |= NOTE;
    warming->activity = activity;
    warming->note_ms = view->now_ms + base_max(NOTE_INTERVAL_MS, stats.entries / ENTRIES_PER_MS);
}

uint64_t core_warm_when_due(const struct core_view *view)
{
    tierce_cache *cache = view->cache;
    struct core_warming *warming = &cache->warming;
    if (view->seat->stand_in)
        return BASE_NEVER;
    if (cache->config.warm_hottest)
        follow_hottest(view);

    uint64_t interval_ms = cache->config.warm_interval_ms, wait_ms = BASE_NEVER;
    if (interval_ms) {
        bool idle = !warming->runners;
        uint64_t again_ms = warming->again_ms;
        if (idle && again_ms && view->now_ms >= again_ms)
            warming->wanted |= AFRESH | possible_steps(cache);
        if (again_ms)
            wait_ms = view->now_ms < again_ms ? again_ms - view->now_ms : interval_ms;
    }
    start_job(cache);
    return wait_ms;
}

/* The child's L1 is empty. Without L2 its cache is too, but it calls the origin unasked only where
 * the cache allows warming on a library thread. */
void core_warm_after_fork(tierce_cache *cache)
{
    struct core_warming *warming = &cache->warming;
    bool starts_over = cache->config.warm_in_background && !cache->config.l2;
    warming->wanted |= warming->taken | (possible_steps(cache) & (starts_over ? FILLING : FROM_L2));
    warming->taken = warming->runners = 0;
    warming->queued_bytes = 0;
    warming->unsaved = false;
    if (!cache->handle->config.l2.path)
        warming->generation = 0; /* The child is a new host, which is not a flush. */
}

void core_warm_closing(tierce_cache *cache)
{
    struct core_warming *warming = &cache->warming;
    struct core_view view;
    if (!cache->config.warm_hottest || !cache->handle->config.l2.path ||
        core_see(cache, &view) != TIERCE_OK)
        return;
    uint64_t generation = view.shared->generation;
    if (warming->wanted & FORGET ||
        (generation == view.shared->dropped_generation && generation != warming->generation))
        core_hottest_forget(cache);
    core_hottest_note(cache);
    core_hottest_save(cache);
}

void core_warm_free(tierce_cache *cache)
{
    core_hottest_forget(cache);
    for (struct core_warmer *warmer = cache->warming.warmer, *older; warmer; warmer = older) {
        older = warmer->older;
        free(warmer);
    }
}
