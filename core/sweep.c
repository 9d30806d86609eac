/* A pass over a tier begins only if something in it may have expired or been invalidated, and goes
 * a slice at a time. The rest after a slice grows with the entries that it looked at in vain, so
 * the sweep keeps up with any rate of expiry, yet a large cache with little to reclaim costs
 * little.
 */
#include "core/sweep.h"

#include "base/clock.h"
#include "core/entry.h"
#include "core/epitaph.h"
#include "core/walk.h"
#include "host/journal.h"

enum {
    L1_SLICE = 8192,
    L2_SLICE = 512,
    LOOKS_PER_REMOVAL = 4, /* that need no rest */
    TURN_MS = 1000         /* then a dead or stopped process's turn passes on */
};

struct slice {
    const struct core_view *view;
    struct base_set *expired; /* or NULL */
    uint64_t cursor;
    uint64_t expiry_ms; /* the soonest among those kept */
    uint64_t kept, removed;
};

struct tier {
    tierce_status (*sweep)(struct slice *slice);
    uint64_t looks_per_ms; /* of rest */
};

void core_expect_in_l1(tierce_cache *cache, uint64_t useless_ms)
{
    uint64_t interval_ms = cache->config.sweep_interval_ms;
    if (interval_ms && base_lower(&cache->sweep.expiry_ms, useless_ms) &&
        interval_ms < CORE_TICK_MS)
        host_ring_bell(&cache->handle->seat->host);
}

void core_expect_in_l2(struct host_cache *shared, uint64_t useless_ms)
{
    base_lower(&shared->sweep.expiry_ms, useless_ms);
}

/* ---- One slice ---- */

static enum l1_cause judge(struct slice *slice, bool stands, uint64_t useless_ms)
{
    if (stands && slice->view->now_ms < useless_ms) {
        slice->expiry_ms = base_min(slice->expiry_ms, useless_ms);
        slice->kept++;
        return L1_KEEP;
    }
    slice->removed++;
    return stands ? L1_EXPIRED : L1_INVALIDATED;
}

static enum l1_cause judge_in_l1(void *arg, const struct l1_item *item, unsigned heat)
{
    (void)heat;
    struct slice *slice = arg;
    const struct core_view *view = slice->view;
    uint64_t keep_ms = core_l1_is_absent(item) ? 0 : core_keep_ms(view->cache);
    enum l1_cause cause =
        judge(slice, core_l1_tags_stand(view, item), base_after(core_l1_expires_ms(item), keep_ms));
    if (cause != L1_KEEP)
        core_bury_item(view, item, cause == L1_EXPIRED);
    if (cause == L1_EXPIRED && slice->expired)
        base_set_add(slice->expired, host_id(view->host, view->number, item->key, item->key_size));
    return cause;
}

static tierce_status sweep_l1(struct slice *slice)
{
    l1_scan(slice->view->cache->l1, &slice->cursor, L1_SLICE, judge_in_l1, slice);
    return TIERCE_OK;
}

static tierce_status sweep_l2(struct slice *slice)
{
    /* The expired fill it from the front, and the void from the back. */
    struct core_sighting doomed[L2_SLICE];
    size_t expired = 0, first_void = L2_SLICE;
    struct core_walk walk = {.cursor = slice->cursor};
    for (size_t i = 0; i < L2_SLICE && core_walk(slice->view, &walk, NULL); i++) {
        const struct l2_terms *terms = &walk.record.terms;
        uint64_t useless_ms = base_after(base_min(terms->expires_ms, BASE_NEVER), terms->keep_ms);
        enum l1_cause cause = judge(slice, walk.stands, useless_ms);
        if (cause == L1_KEEP)
            continue;
        doomed[cause == L1_EXPIRED ? expired++ : --first_void] = core_sighting(&walk);
        core_bury_record(slice->view, walk.id, &walk.record, walk.stands);
    }
    base_buffer_free(&walk.head);
    tierce_status status = walk.status;
    if (status == TIERCE_OK)
        status = core_delete_from_l2(slice->view, doomed, expired, slice->expired);
    if (status == TIERCE_OK)
        status = core_delete_from_l2(slice->view, doomed + first_void, L2_SLICE - first_void, NULL);
    slice->cursor = walk.cursor;
    return status;
}

tierce_status core_sweep_all(const struct core_view *view, struct base_set *expired)
{
    struct slice slice = {view, expired};
    do
        sweep_l1(&slice);
    while (slice.cursor);
    tierce_status status;
    do
        status = sweep_l2(&slice);
    while (status == TIERCE_OK && slice.cursor);
    return status;
}

void core_release_memory(tierce_cache *cache)
{
    for (uint64_t since_ns = 0; l1_maintain(cache->l1) && !cache->handle->closing;)
        base_give_way(&since_ns);
}

/* ---- Pacing ---- */

static const struct tier l1_tier = {sweep_l1, .looks_per_ms = 100};
static const struct tier l2_tier = {sweep_l2, .looks_per_ms = 10};

/* `changes` moves with anything that can void the tier's entries unnoticed. */
static uint64_t time_to_next_slice_ms(const struct core_view *view, const struct host_sweep *sweep,
                                      uint64_t changes)
{
    if (sweep->cursor)
        return 0;
    uint64_t due_ms =
        base_max(changes == sweep->changes ? sweep->expiry_ms : 0,
                 base_min(sweep->began_ms, view->now_ms) + view->cache->config.sweep_interval_ms);
    return due_ms - base_min(due_ms, view->now_ms);
}

static uint64_t advance(const struct core_view *view, const struct tier *tier,
                        struct host_sweep *sweep, uint64_t changes)
{
    uint64_t rest_until_ms = sweep->rest_until_ms;
    uint64_t wait_ms = time_to_next_slice_ms(view, sweep, changes), now_ms = base_real_ms();
    if (rest_until_ms > now_ms && rest_until_ms <= now_ms + TURN_MS)
        wait_ms = base_max(wait_ms, rest_until_ms - now_ms);
    if (wait_ms)
        return wait_ms;
    if (!atomic_compare_exchange_strong(&sweep->rest_until_ms, &rest_until_ms, now_ms + TURN_MS))
        return TURN_MS;

    struct slice slice = {view, .cursor = sweep->cursor, .expiry_ms = BASE_NEVER};
    if (!slice.cursor) {
        sweep->began_ms = view->now_ms;
        sweep->changes = changes;
        sweep->expiry_ms = BASE_NEVER;
    }
    if (tier->sweep(&slice) != TIERCE_OK) {
        sweep->expiry_ms = 0; /* so that another pass follows */
        return TURN_MS;
    }
    base_lower(&sweep->expiry_ms, slice.expiry_ms);
    sweep->cursor = slice.cursor;
    uint64_t in_vain = slice.kept - base_min(slice.kept, LOOKS_PER_REMOVAL * slice.removed);
    uint64_t rest_ms = in_vain / tier->looks_per_ms;
    sweep->rest_until_ms = base_real_ms() + rest_ms;
    return base_max(rest_ms, time_to_next_slice_ms(view, sweep, changes));
}

uint64_t core_sweep(const struct core_view *view)
{
    if (!view->cache->config.sweep_interval_ms)
        return BASE_NEVER;
    uint64_t changes = view->shared->last_tag_mark;
    uint64_t wait_ms = advance(view, &l1_tier, &view->cache->sweep, changes);
    if (!view->l2)
        return wait_ms;
    changes += view->shared->generation + view->host->control->l2_floor;
    return base_min(wait_ms, advance(view, &l2_tier, &view->shared->sweep, changes));
}
