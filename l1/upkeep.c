/* The work between puts: resizing, freeing, compacting and balancing the lanes, a bounded step at
 * a time. Puts do enough of it to keep up with themselves. lane.h has the locking rules. */
#include <unistd.h>

#include "l1/quota.h"

enum {
    MIN_LANE_ENTRIES = 1024,
    STEP_BYTES = 64 << 10, /* of nodes freed in one step, beyond what the puts call for */
    KEPT_BYTES = 64 << 10, /* of ripe nodes that puts leave for the next puts */
    IDLE_BYTES = 4 << 20,  /* of free pages, likewise */
    SHED_BATCH = 64
};

/* ---- Under every lane's lock ---- */

static unsigned lanes_wanted(struct l1 *l1, uint64_t entries)
{
    static _Atomic uint64_t most;
    if (!l1->policy->many_lanes || !base_peek(&l1->crowded))
        return 1;
    if (!most) /* twice the processors, so that a thread finds a free one */
        most = base_min(L1_MAX_LANES, 2 * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
    return (unsigned)base_min(most, entries / MIN_LANE_ENTRIES);
}

bool l1_refit(struct l1 *l1)
{
    l1_lock_all(l1);
    uint64_t entries = l1_count_entries(l1);
    bool fitted = l1_index_fit(&l1->index, entries, L1_TURN);
    struct l1_table *unseen = l1_index_collect(&l1->index);
    while (l1->lane_count < lanes_wanted(l1, entries) && l1_lane_add(l1))
        ;
    if (l1->policy->refit)
        l1->policy->refit(l1, entries);
    l1_unlock_all(l1);
    l1_tables_free(unseen);
    return fitted;
}

/* ---- Lane by lane ---- */

/* Under the lane's lock. True if l1_refit has work. */
static bool review(struct l1_lane *lane)
{
    struct l1 *l1 = lane->l1;
    uint64_t entries = l1_count_entries(l1);
    bool policy_asks = l1->policy->review && l1->policy->review(lane, entries);
    return policy_asks || l1_index_needs_care(&l1->index, entries) ||
           l1->lane_count < lanes_wanted(l1, entries);
}

/* Holds a writer back until readers let go of what it has removed. */
static void await_readers(struct l1_lane *lane, uint64_t epoch, uint64_t bytes_to_free)
{
    for (unsigned round = 0; !l1_epoch_passed(epoch); round++)
        base_pause(round);
    base_take_lock(&lane->lock, BASE_HELD);
    l1_lane_ripen(lane);
    l1_lane_free(lane, bytes_to_free, KEPT_BYTES);
    base_unlock(&lane->lock);
}

/* Before a turn in a full cache, moves quota to the lane if it has less than its share. */
static void balance(struct l1_lane *lane)
{
    struct l1_lane *fullest = l1_fullest_lane(lane->l1);
    if (base_peek(&lane->entries) < base_peek(&fullest->entries) / 4 * 3)
        l1_lane_shed(fullest, base_min(SHED_BATCH, (uint64_t)base_peek(&fullest->entries) / 64),
                     L1_SIZE);
}

void l1_end_turn(struct l1_lane *lane, struct l1_local *local)
{
    struct l1 *l1 = lane->l1;
    base_take_lock(&lane->lock, BASE_HELD);
    uint64_t turn_bytes = lane->turn_bytes, bytes_to_free = 2 * turn_bytes + STEP_BYTES;
    bool full = lane->evicted_in_turn, had_bodies = lane->freed_body_in_turn;
    /* A small table has little room to spare, so it is looked at more often. */
    lane->turn_left =
        (int64_t)base_min(L1_TURN, l1_index_table(&l1->index)->size / l1->lane_count + 1);
    lane->turn_bytes = 0;
    lane->evicted_in_turn = lane->freed_body_in_turn = false;
    l1_lane_ripen(lane);
    l1_lane_free(lane, bytes_to_free, KEPT_BYTES);
    for (uint64_t done = 0; done <= turn_bytes && l1_lane_compact(lane);)
        done += L1_PAGE_SIZE;
    bool behind =
        lane->fresh.bytes + lane->waiting.bytes > (uint64_t)l1_leeway(l1) / l1->lane_count;
    uint64_t epoch = behind ? l1_lane_seal(lane) : 0;
    bool refit = review(lane);
    base_unlock(&lane->lock);

    if (refit)
        l1_refit(l1);
    if (behind)
        await_readers(lane, epoch, bytes_to_free);
    l1_arena_purge(IDLE_BYTES);
    if (had_bodies)
        l1_bodies_trim(true);

    local->lane = (lane->number + 1U) % l1->lane_count;
    if (full && local->lane != lane->number)
        balance(l1->lanes[local->lane]);
}

bool l1_maintain(struct l1 *l1)
{
    bool more = false, refit = false;
    for (unsigned i = 0; i < l1->lane_count; i++) {
        struct l1_lane *lane = l1->lanes[i];
        base_take_lock(&lane->lock, BASE_HELD);
        l1_lane_ripen(lane);
        l1_lane_ripen(lane); /* both stages, or steady puts would always leave more */
        l1_lane_free(lane, STEP_BYTES, 0);
        more |= lane->ripe.first || l1_lane_compact(lane) || lane->waiting.bytes > STEP_BYTES;
        refit |= review(lane);
        base_unlock(&lane->lock);
    }
    more |= refit && l1_refit(l1);
    if (more)
        l1_arena_purge(IDLE_BYTES);
    else if (!(more = l1_arena_purge(0)))
        l1_bodies_trim(false);
    return more;
}

/* ---- Evicting on request ---- */

size_t l1_shrink(struct l1 *l1, uint64_t max_entries, enum l1_cause cause)
{
    /* No more than the excess at the start, so that puts cannot keep it going. */
    uint64_t entries = l1_count_entries(l1), excess = entries - base_min(entries, max_entries);
    size_t evicted = 0;
    for (uint64_t since_ns = 0; evicted < excess && entries > max_entries;
         entries = l1_count_entries(l1)) {
        base_give_way(&since_ns);
        uint64_t count = base_min(SHED_BATCH, base_min(excess - evicted, entries - max_entries));
        evicted += l1_lane_shed(l1_fullest_lane(l1), count, cause);
    }
    return evicted;
}

static int64_t as_limit(uint64_t limit)
{
    return limit && limit < L1_NO_LIMIT ? (int64_t)limit : L1_NO_LIMIT;
}

void l1_set_limits(struct l1 *l1, uint64_t max_entries, uint64_t max_bytes, enum l1_cause cause)
{
    base_take_lock(&l1->debtor, BASE_HELD);
    int64_t entries = as_limit(max_entries), bytes = as_limit(max_bytes);
    l1->entry_slice = entries == L1_NO_LIMIT ? INT32_MAX : 0; /* a limit in entries is exact */
    l1->byte_slice = (int64_t)base_min((uint64_t)bytes / 256, 64 << 10);
    l1_borrow(l1, atomic_exchange(&l1->max_entries, entries) - entries,
              atomic_exchange(&l1->max_bytes, bytes) - bytes, cause);
    for (unsigned i = 0; i < l1->lane_count; i++) /* Their slices were cut for the old limits. */
        l1_lane_shed(l1->lanes[i], 0, cause);
    base_unlock(&l1->debtor);
}
