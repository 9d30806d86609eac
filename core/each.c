/* Iteration: L2 first, which has the host's deadlines, then what only this process's L1 holds. Each
 * entry is read under a view of its own, just before its visit, so that the visitor never sees one
 * that it, or anybody else, has already invalidated. */
#include "base/clock.h"
#include "base/status.h"
#include "core/entry.h"
#include "core/key_list.h"
#include "core/walk.h"

enum {
    KEYS_PER_SCAN = 256
};

struct tour {
    tierce_cache *cache;
    bool with_expired;
    bool (*visit)(void *arg, const tierce_entry *entry);
    void *arg;

    struct core_view view;
    struct base_set visited;
    struct base_buffer value;
    tierce_status status;
    bool stopped;
};

/* False once the tour is over. */
static bool go_on(struct tour *tour)
{
    if (tour->status == TIERCE_OK && (tour->visited.failed || tour->value.failed))
        tour->status = base_no_memory();
    if (tour->status == TIERCE_OK && !tour->stopped)
        tour->status = core_see(tour->cache, &tour->view);
    return tour->status == TIERCE_OK && !tour->stopped;
}

/* With the entry's data in tour->value. One that the lease no longer vouches for may have been
 * invalidated, so it is not shown even as expired. */
static void show(struct tour *tour, tierce_key key, tierce_tier tier, uint64_t born_ms,
                 uint64_t expires_ms)
{
    uint64_t now_ms = tour->view.now_ms;
    if ((now_ms >= expires_ms && !tour->with_expired) ||
        now_ms >= core_lease_end_ms(&tour->view, born_ms) ||
        !base_set_add_bytes(&tour->visited, key.data, key.size))
        return;
    tierce_entry entry = {
        .key = key,
        .data = tour->value.size ? tour->value.data : "",
        .size = tour->value.size,
        .tier = tier,
        .age_ms = now_ms - base_min(born_ms, now_ms),
        .ttl_ms = expires_ms >= BASE_NEVER ? INT64_MAX : (int64_t)expires_ms - (int64_t)now_ms,
    };
    tour->stopped = !tour->visit(tour->arg, &entry);
}

/* False, with tour->value untouched, unless L1 has a value that expires no earlier than this. */
static bool show_from_l1(struct tour *tour, tierce_key key, uint64_t least_expires_ms)
{
    if (!l1_read_begin()) {
        tour->status = base_no_memory();
        return true;
    }
    struct l1_item item;
    bool found = l1_find(tour->cache->l1, key.data, key.size, &item) &&
                 core_l1_tags_stand(&tour->view, &item) && !core_l1_is_absent(&item);
    uint64_t expires_ms = found ? core_l1_expires_ms(&item) : 0;
    found = found && expires_ms >= least_expires_ms;
    if (found) {
        base_buffer_reset(&tour->value);
        base_buffer_append(&tour->value, item.data, item.size);
    }
    l1_read_end();
    if (found && !tour->value.failed)
        show(tour, key, TIERCE_TIER_L1, item.born_ms, expires_ms);
    return found;
}

static void tour_l2(struct tour *tour)
{
    struct core_walk walk = {0};
    while (go_on(tour) && core_walk(&tour->view, &walk, &tour->value)) {
        const struct l2_terms *terms = &walk.record.terms;
        tierce_key key = {walk.record.key, walk.record.key_size};
        if (!walk.stands || terms->flags & L2_ABSENT)
            continue;
        /* L2 hears of reads late, so an idle entry may live on in L1. */
        uint64_t now_ms = tour->view.now_ms;
        if (now_ms < terms->expires_ms || !show_from_l1(tour, key, now_ms + 1))
            show(tour, key, TIERCE_TIER_L2, terms->born_ms, terms->expires_ms);
    }
    if (tour->status == TIERCE_OK)
        tour->status = walk.status;
    base_buffer_free(&walk.head);
}

struct batch {
    const struct base_set *visited;
    struct base_buffer keys;
};

static enum l1_cause gather(void *arg, const struct l1_item *item, unsigned heat)
{
    (void)heat;
    struct batch *batch = arg;
    if (!base_set_has_bytes(batch->visited, item->key, item->key_size))
        core_key_list_add(&batch->keys, (tierce_key){item->key, item->key_size});
    return L1_KEEP;
}

static void tour_l1(struct tour *tour)
{
    struct batch batch = {&tour->visited};
    uint64_t cursor = 0;
    for (bool more = true; more && go_on(tour); more = cursor) {
        base_buffer_reset(&batch.keys);
        l1_scan(tour->cache->l1, &cursor, KEYS_PER_SCAN, gather, &batch);
        if (batch.keys.failed)
            tour->status = base_no_memory();
        tierce_key rest = core_key_list_all(&batch.keys), key;
        while (go_on(tour) && core_key_list_next(&rest, &key))
            show_from_l1(tour, key, 0);
    }
    base_buffer_free(&batch.keys);
}

tierce_status tierce_each(tierce_cache *cache, bool with_expired,
                          bool (*visit)(void *arg, const tierce_entry *entry), void *arg)
{
    if (!cache || !visit)
        return base_fail(TIERCE_INVALID, "the %s is NULL", cache ? "visitor" : "cache");
    struct tour tour = {cache, with_expired, visit, arg};
    struct core_shard *shard = core_enter(cache);
    tour_l2(&tour);
    tour_l1(&tour);
    core_leave(cache, shard);
    base_set_free(&tour.visited);
    base_buffer_free(&tour.value);
    return tour.status;
}
