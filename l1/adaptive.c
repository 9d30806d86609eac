/* The default policy. A hit only counts, up to three, so it takes no lock.
 *
 *     new key -> Young -> Old -(used)-> Main <-(used: once more around)
 *                          |             |
 *                          +-> ghosts <--+
 *
 * Young and Old make up "small", a probation. Hits in Young are ignored, since a burst says little
 * about later use. A key that returns as a ghost enters Main if it was last used more recently than
 * Main's victim; and if it had only just left, the queue it left grows at the other's expense.
 *
 * Under the lane's lock. The lanes share the ghosts, and so the clocks that date them. */
#include "l1/lane.h"

/* Small is one queue, with Old at its front. */
enum queue {
    SMALL,
    MAIN
};

/* Each counts ticks, in fixed point. A tick is as many events as a 32nd of the capacity. */
enum clock {
    SMALL_EVICTIONS,
    MAIN_EVICTIONS,
    MISSES
};

enum {
    TICK_SHIFT = 32,
    TICKS_PER_CAPACITY = 32,
    JUST_LEFT_TICKS = 3,
    TARGET_STEP = 2,

    /* A node's mark: where it is, its credit for one more round of Main, and its last known use. */
    IN_MAIN = 1,
    IN_YOUNG = 2,
    CREDIT = 4,
    USE_SHIFT = 3,
    USE_MASK = UINT16_MAX >> USE_SHIFT,

    /* A ghost's flag is whether it left Main. Its note is when it left, and its last known use. */
    LEFT_SHIFT = 8,
    MAX_GHOST_AGE = 127,
    GHOSTS_PER_ENTRY = 3
};

/* ---- Time ---- */

static uint8_t ticks(const struct l1_adaptive_state *state, enum clock clock)
{
    return (uint8_t)(state->clocks[clock] >> TICK_SHIFT);
}

/* Uses are dated in pairs of ticks. */
static unsigned today(const struct l1_adaptive_state *state)
{
    return (state->clocks[MISSES] >> (TICK_SHIFT + 1)) & USE_MASK;
}

static unsigned age_of(const struct l1_adaptive_state *state, l1_ref ref)
{
    return (today(state) - (l1_node_mark(l1_node(ref)) >> USE_SHIFT)) & USE_MASK;
}

/* ---- Ghosts ---- */

static void remember(struct l1_lane *lane, l1_ref ref, uint64_t hash)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    bool left_main = l1_node_mark(l1_node(ref)) & IN_MAIN;
    state->clocks[left_main] += state->step;
    if (!base_peek(&lane->l1->ghosts.buckets)) {
        state->wants_ghosts = true;
        lane->turn_left = 0;
        return;
    }
    uint8_t use = (uint8_t)(today(state) - base_min(age_of(state, ref), MAX_GHOST_AGE));
    l1_ghost_add(&lane->l1->ghosts, hash, left_main,
                 (uint16_t)(ticks(state, left_main) << LEFT_SHIFT | use));
}

static void drop_ghosts(struct l1_ghosts *ghosts)
{
    l1_array_free(ghosts->buckets, ghosts->size * sizeof(struct l1_ghost_bucket));
    ghosts->buckets = NULL;
    ghosts->size = 0;
}

static uint64_t ghost_buckets_for(uint64_t entries)
{
    return entries * GHOSTS_PER_ENTRY / L1_BUCKET_GHOSTS + 1;
}

static bool ghosts_are_wrong_size(const struct l1_ghosts *ghosts, uint64_t entries)
{
    uint64_t wanted = ghost_buckets_for(entries);
    return ghosts->buckets && (ghosts->size > wanted * 3 / 2 + 8 || ghosts->size < wanted / 2);
}

/* Ghosts take memory only in a cache that evicts. */
static void refit(struct l1 *l1, uint64_t cache_entries)
{
    struct l1_ghosts *ghosts = &l1->ghosts;
    if (ghosts_are_wrong_size(ghosts, cache_entries))
        drop_ghosts(ghosts);
    for (unsigned i = 0; i < l1->lane_count; i++) {
        struct l1_adaptive_state *state = &l1->lanes[i]->state.adaptive;
        if (state->wants_ghosts && !ghosts->buckets) {
            ghosts->size = ghost_buckets_for(cache_entries);
            ghosts->buckets = l1_array_new(ghosts->size * sizeof(struct l1_ghost_bucket));
        }
        state->wants_ghosts = false;
    }
}

static void reset(struct l1_lane *lane)
{
    drop_ghosts(&lane->l1->ghosts);
}

/* ---- Sizes ---- */

BASE_INLINE void set_small_target(struct l1_adaptive_state *state, int64_t target)
{
    uint64_t least = base_max(1, state->capacity / 200), most = state->capacity * UINT64_C(9) / 10;
    state->small_target =
        (uint32_t)base_max(least, base_min(most, target < 0 ? 0 : (uint64_t)target));
}

/* How many entries the cache holds when full, going by the size of those in this lane. */
static uint64_t expected_capacity(struct l1_lane *lane)
{
    uint64_t entries = (uint64_t)base_peek(&lane->entries),
             bytes = (uint64_t)base_peek(&lane->bytes);
    uint64_t fitting = (uint64_t)base_peek(&lane->l1->max_bytes) / (entries ? bytes / entries : 1);
    uint64_t capacity = base_min((uint64_t)base_peek(&lane->l1->max_entries), fitting);
    return base_max(1, base_min(capacity, UINT32_MAX));
}

static bool review(struct l1_lane *lane, uint64_t cache_entries)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    struct l1_ghosts *ghosts = &lane->l1->ghosts;
    for (size_t i = 0; i < L1_CLOCKS; i++) {
        uint64_t elapsed = state->clocks[i] - state->shared_clocks[i];
        state->clocks[i] = atomic_fetch_add(&lane->l1->clocks[i], elapsed) + elapsed;
        state->shared_clocks[i] = state->clocks[i];
    }

    uint64_t capacity = expected_capacity(lane);
    uint64_t tick = (capacity + TICKS_PER_CAPACITY - 1) / TICKS_PER_CAPACITY;
    state->step = ((UINT64_C(1) << TICK_SHIFT) + tick - 1) / tick;

    /* The lane's share of it. Small keeps its proportion through a large change. */
    uint64_t before = state->capacity, target = state->small_target;
    capacity = base_max(1, capacity / lane->l1->lane_count);
    if (!before || !ghosts->buckets)
        target = capacity / 50;
    else if (capacity > before * 5 / 4 || capacity < before * 4 / 5)
        target = target * capacity / before;
    state->capacity = (uint32_t)capacity;
    set_small_target(state, (int64_t)target);
    return state->wants_ghosts || ghosts_are_wrong_size(ghosts, cache_entries);
}

/* ---- The queues ---- */

BASE_INLINE void take_out(struct l1_lane *lane, l1_ref ref)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    struct l1_node *node = l1_node(ref);
    unsigned mark = l1_node_mark(node);
    state->young_count -= !!(mark & IN_YOUNG);
    if (ref == state->oldest_young)
        state->oldest_young = node->next;
    state->foreseen = ref == state->foreseen ? 0 : state->foreseen;
    l1_queue_remove(&lane->queues[mark & IN_MAIN], ref);
}

static void moved(struct l1_lane *lane, l1_ref old, l1_ref ref)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    if (old == state->oldest_young)
        state->oldest_young = ref;
    state->foreseen = 0;
}

/* Marks a node as having left Young, with its hits forgotten. */
static void graduate(struct l1_node *node, unsigned to)
{
    l1_node_set_mark(node, (l1_node_mark(node) & ~IN_YOUNG) | to);
    base_poke(&node->hits, 0);
}

/* Turns Main until its front has neither hits nor credit. */
BASE_INLINE l1_ref main_victim(struct l1_lane *lane)
{
    struct l1_queue *queue = &lane->queues[MAIN];
    for (unsigned i = 0; i < L1_MAX_SPARED; i++) {
        struct l1_node *node = l1_node(queue->front);
        unsigned mark = l1_node_mark(node), hits = base_peek(&node->hits);
        if (!hits && !(mark & CREDIT))
            break;
        unsigned used = today(&lane->state.adaptive) << USE_SHIFT | IN_MAIN |
                        (hits > 1 || mark & CREDIT ? CREDIT : 0);
        l1_node_set_mark(node, hits ? used : mark & ~CREDIT);
        base_poke(&node->hits, 0);
        queue->front = node->next;
    }
    return queue->front;
}

/* Counts a miss, and returns its key's ghost. */
static struct l1_ghost arrive(struct l1_lane *lane, uint64_t hash)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    state->clocks[MISSES] += state->step;
    struct l1_ghost ghost = l1_ghost_take(&lane->l1->ghosts, hash);
    if (ghost.found &&
        (uint8_t)(ticks(state, ghost.flag) - (ghost.note >> LEFT_SHIFT)) < JUST_LEFT_TICKS)
        set_small_target(state,
                         (int64_t)state->small_target + (ghost.flag ? -TARGET_STEP : TARGET_STEP));
    return ghost;
}

/* A cache that is shrunk while far from full keeps the queues in proportion. */
static int64_t main_target_of(struct l1_lane *lane)
{
    const struct l1_adaptive_state *state = &lane->state.adaptive;
    int64_t entries = base_peek(&lane->entries), small = state->small_target;
    return entries - (entries < state->capacity / 2 ? small * entries / state->capacity : small);
}

static bool deserves_main(struct l1_lane *lane, struct l1_ghost ghost)
{
    const struct l1_adaptive_state *state = &lane->state.adaptive;
    uint32_t count = lane->queues[MAIN].count;
    return ghost.found && (!count || count < main_target_of(lane) ||
                           (uint8_t)(today(state) - ghost.note) < age_of(state, main_victim(lane)));
}

/* `for_main` if it makes room for a key that will go there. */
BASE_INLINE l1_ref choose(struct l1_lane *lane, bool for_main)
{
    struct l1_queue *small = &lane->queues[SMALL], *main = &lane->queues[MAIN];
    int64_t main_target = main_target_of(lane);
    for (unsigned i = 0;; i++) {
        if (main->count && (main->count + for_main > main_target || !small->count))
            return main_victim(lane);
        l1_ref ref = small->front;
        if (!base_peek(&l1_node(ref)->hits) || i == L1_MAX_SPARED)
            return ref;
        take_out(lane, ref);
        graduate(l1_node(ref), IN_MAIN);
        l1_queue_push(main, ref);
    }
}

static l1_ref victim(struct l1_lane *lane)
{
    return choose(lane, false);
}

static void evict(struct l1_lane *lane, l1_ref ref)
{
    const struct l1_adaptive_state *state = &lane->state.adaptive;
    uint64_t hash = ref == state->foreseen ? state->foreseen_hash
                                           : l1_node_hash(&lane->l1->index, l1_node(ref));
    remember(lane, ref, hash);
    take_out(lane, ref);
    l1_lane_drop(lane, ref, hash, L1_SIZE);
}

/* Starts to fetch what the next eviction will probably touch. */
static void look_ahead(struct l1_lane *lane)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    struct l1 *l1 = lane->l1;
    if (lane->queues[MAIN].count)
        base_prefetch(l1_node(l1_node(lane->queues[MAIN].front)->next), L1_KEY_LINES);
    if (state->foreseen || !lane->queues[SMALL].count)
        return;
    struct l1_node *node = l1_node(state->foreseen = lane->queues[SMALL].front);
    base_prefetch(l1_node(node->next), L1_KEY_LINES);
    state->foreseen_hash = l1_node_hash(&l1->index, node);
    base_prefetch_to_write(l1_home(l1_index_table(&l1->index), state->foreseen_hash), 1);
    l1_ghost_prefetch(&l1->ghosts, state->foreseen_hash);
}

BASE_INLINE void enqueue(struct l1_lane *lane, l1_ref ref, bool to_main)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    l1_node_set_mark(l1_node(ref), today(state) << USE_SHIFT | (to_main ? IN_MAIN : IN_YOUNG));
    l1_queue_push(&lane->queues[to_main], ref);
    if (!to_main && !state->young_count++)
        state->oldest_young = ref;
    for (unsigned i = 0; i < 4 && state->young_count > state->small_target / 10; i++) {
        struct l1_node *node = l1_node(state->oldest_young);
        graduate(node, 0);
        state->oldest_young = node->next;
        state->young_count--;
        base_prefetch_to_write(l1_node(node->next), 1);
    }
}

static void insert(struct l1_lane *lane, struct l1_arrival arrival)
{
    struct l1_ghost ghost = arrive(lane, arrival.hash);
    if (l1_lane_has_room(lane, 1, arrival.charge)) {
        enqueue(lane, arrival.ref, lane->queues[SMALL].count >= lane->state.adaptive.small_target);
        return;
    }
    bool to_main = deserves_main(lane, ghost);
    do
        evict(lane, choose(lane, to_main));
    while (!l1_lane_has_room(lane, 1, arrival.charge));
    enqueue(lane, arrival.ref, to_main);
    look_ahead(lane);
}

static unsigned heat(struct l1_node *node)
{
    unsigned mark = l1_node_mark(node);
    return base_peek(&node->hits) + (mark & IN_MAIN) + !!(mark & CREDIT);
}

const struct l1_policy l1_adaptive = {
    .bytes_per_entry = GHOSTS_PER_ENTRY * sizeof(struct l1_ghost_bucket) / L1_BUCKET_GHOSTS,
    .many_lanes = true,
    .insert = insert,
    .victim = victim,
    .remove = take_out,
    .moved = moved,
    .review = review,
    .refit = refit,
    .reset = reset,
    .heat = heat};
