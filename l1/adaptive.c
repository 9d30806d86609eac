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

enum queue {
    YOUNG,
    OLD,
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

    /* A node's mark: its queue, its credit for one more round of Main, and its last known use. */
    QUEUE_MASK = 3,
    CREDIT = 4,
    USE_SHIFT = 3,
    USE_MASK = UINT16_MAX >> USE_SHIFT,

    /* A ghost: a fingerprint, whether it left Main, when it left, and its last known use. */
    PRINT_SHIFT = 17,
    LEFT_MAIN_SHIFT = 16,
    LEFT_SHIFT = 8,
    MAX_GHOST_AGE = 127,
    GHOSTS_PER_ENTRY = 3,
    BUCKET_GHOSTS = 8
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

/* ---- Ghosts, newest first in each bucket ---- */

static _Atomic uint32_t *ghost_bucket(struct l1_ghosts *ghosts, uint64_t hash)
{
    return base_peek(&ghosts->slots) +
           ((uint32_t)hash * base_peek(&ghosts->buckets) >> 32) * BUCKET_GHOSTS;
}

static void expect(struct l1 *l1, uint64_t hash)
{
    uintptr_t bucket = (uint32_t)hash * base_peek(&l1->ghosts.buckets) >> 32;
    uintptr_t slots = (uintptr_t)base_peek(&l1->ghosts.slots); /* perhaps freed by now */
    if (slots)
        base_prefetch_to_write((void *)(slots + bucket * BUCKET_GHOSTS * sizeof(uint32_t)));
}

static uint32_t fingerprint(uint64_t hash)
{
    uint32_t print = (uint32_t)(hash >> 32) >> PRINT_SHIFT;
    return print + !print;
}

static uint32_t take_ghost(struct l1_ghosts *ghosts, uint64_t hash)
{
    _Atomic uint32_t *bucket = ghost_bucket(ghosts, hash);
    unsigned matches = 0;
    for (size_t i = 0; i < BUCKET_GHOSTS; i++)
        matches |= (unsigned)(base_peek(&bucket[i]) >> PRINT_SHIFT == fingerprint(hash)) << i;
    if (!matches)
        return 0;
    _Atomic uint32_t *slot = &bucket[__builtin_ctz(matches)];
    uint32_t ghost = base_peek(slot);
    base_poke(slot, 0);
    return ghost;
}

static void remember(struct l1_lane *lane, l1_ref ref, uint64_t hash)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    bool left_main = (l1_node_mark(l1_node(ref)) & QUEUE_MASK) == MAIN;
    state->clocks[left_main] += state->step;
    if (!lane->l1->ghosts.slots) {
        state->wants_ghosts = true;
        lane->turn_left = 0;
        return;
    }
    _Atomic uint32_t *bucket = ghost_bucket(&lane->l1->ghosts, hash);
    for (size_t i = BUCKET_GHOSTS - 1; i > 0; i--)
        base_poke(&bucket[i], base_peek(&bucket[i - 1]));
    uint8_t use = (uint8_t)(today(state) - base_min(age_of(state, ref), MAX_GHOST_AGE));
    base_poke(bucket, fingerprint(hash) << PRINT_SHIFT | (uint32_t)left_main << LEFT_MAIN_SHIFT |
                          (uint32_t)ticks(state, left_main) << LEFT_SHIFT | use);
}

static size_t ghost_bytes(uint64_t buckets)
{
    return buckets * BUCKET_GHOSTS * sizeof(uint32_t);
}

static void drop_ghosts(struct l1_ghosts *ghosts)
{
    l1_array_free((void *)ghosts->slots, ghost_bytes(ghosts->buckets));
    ghosts->slots = NULL;
    ghosts->buckets = 0;
}

static uint64_t ghost_buckets_for(uint64_t entries)
{
    return entries * GHOSTS_PER_ENTRY / BUCKET_GHOSTS + 1;
}

static bool ghosts_are_wrong_size(const struct l1_ghosts *ghosts, uint64_t entries)
{
    uint64_t wanted = ghost_buckets_for(entries);
    return ghosts->slots && (ghosts->buckets > wanted * 3 / 2 + 8 || ghosts->buckets < wanted / 2);
}

/* Ghosts take memory only in a cache that evicts. */
static void refit(struct l1 *l1, uint64_t cache_entries)
{
    struct l1_ghosts *ghosts = &l1->ghosts;
    if (ghosts_are_wrong_size(ghosts, cache_entries))
        drop_ghosts(ghosts);
    for (unsigned i = 0; i < l1->lane_count; i++) {
        struct l1_adaptive_state *state = &l1->lanes[i]->state.adaptive;
        if (state->wants_ghosts && !ghosts->slots) {
            ghosts->buckets = ghost_buckets_for(cache_entries);
            ghosts->slots = l1_array_new(ghost_bytes(ghosts->buckets));
        }
        state->wants_ghosts = false;
    }
}

static void reset(struct l1_lane *lane)
{
    drop_ghosts(&lane->l1->ghosts);
}

/* ---- Sizes ---- */

static void set_small_target(struct l1_adaptive_state *state, int64_t target)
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
        state->clocks[i] = atomic_fetch_add(&ghosts->clocks[i], elapsed) + elapsed;
        state->shared_clocks[i] = state->clocks[i];
    }

    uint64_t capacity = expected_capacity(lane);
    uint64_t tick = (capacity + TICKS_PER_CAPACITY - 1) / TICKS_PER_CAPACITY;
    state->step = ((UINT64_C(1) << TICK_SHIFT) + tick - 1) / tick;

    /* The lane's share of it. Small keeps its proportion through a large change. */
    uint64_t before = state->capacity, target = state->small_target;
    capacity = base_max(1, capacity / lane->l1->lane_count);
    if (!before || !ghosts->slots)
        target = capacity / 50;
    else if (capacity > before * 5 / 4 || capacity < before * 4 / 5)
        target = target * capacity / before;
    state->capacity = (uint32_t)capacity;
    set_small_target(state, (int64_t)target);
    return state->wants_ghosts || ghosts_are_wrong_size(ghosts, cache_entries);
}

/* ---- The queues ---- */

static uint32_t small_count(const struct l1_lane *lane)
{
    return lane->queues[YOUNG].count + lane->queues[OLD].count;
}

static void take_out(struct l1_lane *lane, l1_ref ref)
{
    l1_queue_remove(&lane->queues[l1_node_mark(l1_node(ref)) & QUEUE_MASK], ref);
}

/* Moves a node on to `queue`, with its hits forgotten. */
static void advance(struct l1_lane *lane, l1_ref ref, enum queue queue)
{
    struct l1_node *node = l1_node(ref);
    take_out(lane, ref);
    l1_queue_push(&lane->queues[queue], ref);
    l1_node_set_mark(node, (l1_node_mark(node) & ~QUEUE_MASK) | queue);
    base_poke(&node->hits, 0);
}

/* Turns Main until its front has neither hits nor credit. */
static l1_ref main_victim(struct l1_lane *lane)
{
    struct l1_queue *queue = &lane->queues[MAIN];
    for (unsigned i = 0; i < L1_MAX_SPARED; i++) {
        struct l1_node *node = l1_node(queue->front);
        unsigned mark = l1_node_mark(node), hits = base_peek(&node->hits);
        if (!hits && !(mark & CREDIT))
            break;
        unsigned used = today(&lane->state.adaptive) << USE_SHIFT | MAIN |
                        (hits > 1 || mark & CREDIT ? CREDIT : 0);
        l1_node_set_mark(node, hits ? used : mark & ~CREDIT);
        base_poke(&node->hits, 0);
        queue->front = node->next;
    }
    return queue->front;
}

static void arrive(struct l1_lane *lane, uint64_t hash)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    state->clocks[MISSES] += state->step;
    state->evicting = state->bound_main = false;
    state->ghost = lane->l1->ghosts.slots ? take_ghost(&lane->l1->ghosts, hash) : 0;
    if (!state->ghost)
        return;
    bool left_main = state->ghost >> LEFT_MAIN_SHIFT & 1;
    if ((uint8_t)(ticks(state, left_main) - (state->ghost >> LEFT_SHIFT)) < JUST_LEFT_TICKS)
        set_small_target(state,
                         (int64_t)state->small_target + (left_main ? -TARGET_STEP : TARGET_STEP));
}

/* A cache that is shrunk while far from full keeps the queues in proportion. */
static int64_t main_target_of(struct l1_lane *lane)
{
    const struct l1_adaptive_state *state = &lane->state.adaptive;
    int64_t entries = base_peek(&lane->entries), small = state->small_target;
    return entries - (entries < state->capacity / 2 ? small * entries / state->capacity : small);
}

static l1_ref victim(struct l1_lane *lane)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    struct l1_queue *main = &lane->queues[MAIN];
    int64_t main_target = main_target_of(lane);
    if (!state->evicting && state->ghost)
        state->bound_main =
            !main->count || main->count < main_target ||
            (uint8_t)(today(state) - state->ghost) < age_of(state, main_victim(lane));
    state->evicting = true;

    for (unsigned i = 0;; i++) {
        if (main->count && (main->count + state->bound_main > main_target || !small_count(lane)))
            return main_victim(lane);
        l1_ref ref = lane->queues[lane->queues[OLD].count ? OLD : YOUNG].front;
        if (!base_peek(&l1_node(ref)->hits) || i == L1_MAX_SPARED)
            return ref;
        advance(lane, ref, MAIN);
    }
}

/* Starts to fetch what the next eviction will probably touch. */
static void look_ahead(struct l1_lane *lane)
{
    struct l1 *l1 = lane->l1;
    if (lane->queues[MAIN].count)
        l1_node_prefetch(l1_node(l1_node(lane->queues[MAIN].front)->next), L1_KEY_LINES);
    if (!lane->queues[OLD].count || !l1->ghosts.slots)
        return;
    struct l1_node *node = l1_node(lane->queues[OLD].front);
    l1_node_prefetch(l1_node(node->next), L1_KEY_LINES);
    uint64_t hash = l1_node_hash(&l1->index, node);
    base_prefetch_to_write(l1_home(l1_index_table(&l1->index), hash));
    expect(l1, hash);
}

static void insert(struct l1_lane *lane, l1_ref ref)
{
    struct l1_adaptive_state *state = &lane->state.adaptive;
    bool to_main = state->evicting ? state->bound_main : small_count(lane) >= state->small_target;
    enum queue queue = to_main ? MAIN : YOUNG;
    state->ghost = 0;
    state->bound_main = false;
    l1_node_set_mark(l1_node(ref), today(state) << USE_SHIFT | queue);
    l1_queue_push(&lane->queues[queue], ref);

    struct l1_queue *young = &lane->queues[YOUNG];
    for (unsigned i = 0; i < 4 && young->count > state->small_target / 10; i++)
        advance(lane, young->front, OLD);
    look_ahead(lane);
}

static unsigned heat(struct l1_node *node)
{
    unsigned mark = l1_node_mark(node);
    return base_peek(&node->hits) + ((mark & QUEUE_MASK) == MAIN) + !!(mark & CREDIT);
}

const struct l1_policy l1_adaptive = {.bytes_per_entry = GHOSTS_PER_ENTRY * sizeof(uint32_t),
                                      .many_lanes = true,
                                      .expect = expect,
                                      .arrive = arrive,
                                      .insert = insert,
                                      .victim = victim,
                                      .remember = remember,
                                      .remove = take_out,
                                      .review = review,
                                      .refit = refit,
                                      .reset = reset,
                                      .heat = heat};
