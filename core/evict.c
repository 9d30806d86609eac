/* The calls that evict on request. They record nothing in the journal but a drop's clear: as with
 * eviction for room, other processes' copies stay right. */
#include "base/status.h"
#include "core/hottest.h"
#include "core/sweep.h"
#include "core/walk.h"
#include "host/journal.h"
#include "host/registry.h"
#include "l1/l1.h"

static tierce_status see(tierce_cache *cache, struct core_view *view)
{
    return cache ? core_see(cache, view) : base_fail(TIERCE_INVALID, "the cache is NULL");
}

static tierce_status evict_expired(const struct core_view *view, size_t *count)
{
    struct base_set expired = {0};
    tierce_status status = core_sweep_all(view, count ? &expired : NULL);
    if (status == TIERCE_OK && expired.failed)
        status = base_no_memory();
    if (count)
        *count = expired.count;
    base_set_free(&expired);
    return status;
}

tierce_status tierce_evict_expired(tierce_cache *cache, size_t *count)
{
    if (count)
        *count = 0;
    struct core_view view;
    tierce_status status = see(cache, &view);
    if (status != TIERCE_OK)
        return status;
    status = evict_expired(&view, count);
    core_release_memory(cache);
    return status;
}

/* ---- Shrinking ---- */

struct census {
    const struct core_view *view;
    struct base_set ids;
};

static enum l1_cause enrol(void *arg, const struct l1_item *item, unsigned heat)
{
    (void)heat;
    struct census *census = arg;
    const struct core_view *view = census->view;
    base_set_add(&census->ids, host_id(view->host, view->number, item->key, item->key_size));
    return L1_KEEP;
}

static struct base_set ids_in_l1(const struct core_view *view)
{
    struct census census = {view};
    uint64_t cursor = 0;
    l1_scan(view->cache->l1, &cursor, SIZE_MAX, enrol, &census);
    return census.ids;
}

/* The keys that L1's policy keeps stay in L2 too, and L2's best fill the room that is left. */
static tierce_status shrink_both(const struct core_view *view, size_t max_entries,
                                 struct core_sighting *ranked, size_t ranked_count, size_t *count)
{
    struct base_set before = ids_in_l1(view);
    for (size_t i = 0; i < ranked_count; i++)
        base_set_add(&before, ranked[i].id);
    l1_shrink(view->cache->l1, max_entries, L1_SIZE);
    struct base_set in_l1 = ids_in_l1(view);

    size_t kept = in_l1.count, doomed = 0;
    for (size_t i = 0; i < ranked_count; i++) {
        if (base_set_has(&in_l1, ranked[i].id))
            continue;
        if (kept < max_entries)
            kept++;
        else
            ranked[doomed++] = ranked[i];
    }
    tierce_status status = before.failed || in_l1.failed
                               ? base_no_memory()
                               : core_delete_from_l2(view, ranked, doomed, NULL);
    if (status == TIERCE_OK)
        *count += before.count - base_min(before.count, kept);
    base_set_free(&before);
    base_set_free(&in_l1);
    return status;
}

static tierce_status shrink(const struct core_view *view, size_t max_entries, size_t *count)
{
    if (!view->l2) {
        *count += l1_shrink(view->cache->l1, max_entries, L1_SIZE);
        return TIERCE_OK;
    }
    struct base_buffer ranked = {0};
    tierce_status status = core_rank_l2(view, &ranked);
    if (status == TIERCE_OK)
        status = shrink_both(view, max_entries, (void *)ranked.data,
                             ranked.size / sizeof(struct core_sighting), count);
    base_buffer_free(&ranked);
    return status;
}

tierce_status tierce_shrink(tierce_cache *cache, size_t max_entries, size_t *count)
{
    size_t evicted = 0;
    struct core_view view;
    tierce_status status = see(cache, &view);
    if (status == TIERCE_OK)
        status = evict_expired(&view, &evicted);
    if (status == TIERCE_OK) {
        status = shrink(&view, max_entries, &evicted);
        core_release_memory(cache);
    }
    if (count)
        *count = evicted;
    return status;
}

/* ---- Dropping ---- */

tierce_status tierce_cache_drop(tierce_cache *cache)
{
    if (!cache)
        return base_fail(TIERCE_INVALID, "the cache is NULL");
    struct core_view view;
    do {
        tierce_status status = core_see_for_change(cache, &view);
        if (status != TIERCE_OK)
            return status;
        view.shared->dropped_generation = view.shared->generation + HOST_GENERATION_STEP;
        host_clear_cache(view.host, view.number, "tierce_cache_drop");
    } while (!core_follow(&view));
    core_hottest_remove_file(cache);
    core_release_memory(cache);
    return core_sweep_all(&view, NULL);
}
