/* ARC, after Megiddo and Modha (FAST 2003): a queue of keys seen once, one of keys seen again, and
 * the ghosts of each, whose hits move the line between the two. The capacity is taken to be the
 * number of entries, so that it works under a limit in bytes. Under the lane's lock. */
#include "l1/lane.h"

/* The queues. A node's mark counts its uses, so it is zero in RECENT. */
enum {
    RECENT,
    FREQUENT,
    NOWHERE
};

/* Ghosts 0 and 1 are the ends of the two rings. The array doubles as a hash table. */
struct l1_arc_ghost {
    uint64_t key; /* the hash, with the queue in its top bit */
    uint32_t prev, next;
    uint32_t chain;  /* the next ghost in the same bucket, or the next free one */
    uint32_t bucket; /* the first ghost whose hash falls on this index */
};

static unsigned queue_of(l1_ref ref)
{
    return l1_node_mark(l1_node(ref)) ? FREQUENT : RECENT;
}

static uint32_t *bucket_of(struct l1_arc_state *arc, uint64_t hash)
{
    return &arc->ghosts[(uint32_t)hash * (uint64_t)arc->capacity >> 32].bucket;
}

/* The link to this hash's ghost, or the end of its chain. */
static uint32_t *find_ghost(struct l1_arc_state *arc, uint64_t hash)
{
    uint32_t *link = bucket_of(arc, hash);
    while (*link && (arc->ghosts[*link].key ^ hash) << 1)
        link = &arc->ghosts[*link].chain;
    return link;
}

static void drop_ghost(struct l1_arc_state *arc, uint32_t *link)
{
    uint32_t index = *link;
    struct l1_arc_ghost *ghost = &arc->ghosts[index];
    arc->ghosts[ghost->prev].next = ghost->next;
    arc->ghosts[ghost->next].prev = ghost->prev;
    arc->counts[ghost->key >> 63]--;
    *link = ghost->chain;
    ghost->chain = arc->free;
    arc->free = index;
}

static void drop_oldest_ghost(struct l1_arc_state *arc, unsigned queue)
{
    drop_ghost(arc, find_ghost(arc, arc->ghosts[arc->ghosts[queue].next].key));
}

static void drop_all_ghosts(struct l1_lane *lane)
{
    struct l1_arc_state *arc = &lane->state.arc;
    l1_array_free(arc->ghosts, arc->capacity * sizeof *arc->ghosts);
    *arc = (struct l1_arc_state){.target = arc->target, .arrived_from = arc->arrived_from};
}

/* Makes room for as many ghosts as there are entries. False for lack of memory. */
static bool fit_ghosts(struct l1_lane *lane)
{
    struct l1_arc_state *arc = &lane->state.arc;
    uint32_t entries = (uint32_t)base_peek(&lane->entries);
    if (arc->ghosts && entries <= arc->capacity + arc->capacity / 8)
        return true;
    drop_all_ghosts(lane);
    arc->ghosts = l1_array_new((entries + 4UL) * sizeof *arc->ghosts);
    if (!arc->ghosts)
        return false;
    arc->capacity = entries + 4;
    arc->used = 2;
    arc->ghosts[FREQUENT].prev = arc->ghosts[FREQUENT].next = FREQUENT;
    return true;
}

static void remember(struct l1_lane *lane, l1_ref ref, uint64_t hash)
{
    struct l1_arc_state *arc = &lane->state.arc;
    if (!fit_ghosts(lane) || *find_ghost(arc, hash))
        return;
    if (!arc->free && arc->used == arc->capacity)
        drop_oldest_ghost(arc, arc->counts[FREQUENT] > arc->counts[RECENT]);
    uint32_t index = arc->free ? arc->free : arc->used++;
    struct l1_arc_ghost *ghost = &arc->ghosts[index];
    if (arc->free)
        arc->free = ghost->chain;

    unsigned queue = queue_of(ref);
    ghost->key = hash << 1 >> 1 | (uint64_t)queue << 63;
    ghost->chain = *bucket_of(arc, hash);
    *bucket_of(arc, hash) = index;
    ghost->next = queue;
    ghost->prev = arc->ghosts[queue].prev;
    arc->ghosts[ghost->prev].next = arc->ghosts[queue].prev = index;
    arc->counts[queue]++;
}

static void arrive(struct l1_lane *lane, uint64_t hash)
{
    struct l1_arc_state *arc = &lane->state.arc;
    uint32_t *link = arc->ghosts ? find_ghost(arc, hash) : NULL;
    arc->arrived_from = link && *link ? (unsigned)(arc->ghosts[*link].key >> 63) : NOWHERE;
    if (arc->arrived_from == NOWHERE)
        return;
    double step = (double)arc->counts[!arc->arrived_from] / arc->counts[arc->arrived_from];
    double capacity = (double)base_peek(&lane->entries);
    step = step > 1 ? step : 1;
    arc->target += arc->arrived_from == RECENT ? step : -step;
    if (arc->target > capacity)
        arc->target = capacity;
    if (arc->target < 0)
        arc->target = 0;
    drop_ghost(arc, link);
}

static l1_ref choose(struct l1_lane *lane)
{
    struct l1_arc_state *arc = &lane->state.arc;
    double recent = lane->queues[RECENT].count;
    bool over = arc->arrived_from == FREQUENT ? recent >= arc->target : recent > arc->target;
    return lane->queues[(recent > 0 && over) || !lane->queues[FREQUENT].count ? RECENT : FREQUENT]
        .front;
}

static l1_ref victim(struct l1_lane *lane)
{
    return l1_first_unused(lane, choose);
}

static void insert(struct l1_lane *lane, struct l1_arrival arrival)
{
    struct l1_arc_state *arc = &lane->state.arc;
    arrive(lane, arrival.hash);
    while (!l1_lane_has_room(lane, 1, arrival.charge)) {
        l1_ref ref = victim(lane);
        uint64_t hash = l1_node_hash(&lane->l1->index, l1_node(ref));
        remember(lane, ref, hash);
        l1_lane_remove(lane, ref, hash, L1_SIZE);
    }
    unsigned queue = arc->arrived_from == NOWHERE ? RECENT : FREQUENT;
    l1_node_set_mark(l1_node(arrival.ref), queue);
    l1_queue_push(&lane->queues[queue], arrival.ref);

    uint32_t capacity = lane->queues[RECENT].count + lane->queues[FREQUENT].count;
    for (unsigned i = 0; i < L1_MAX_SPARED; i++) {
        if (lane->queues[RECENT].count + arc->counts[RECENT] > capacity)
            drop_oldest_ghost(arc, RECENT);
        else if (arc->counts[RECENT] + arc->counts[FREQUENT] > capacity)
            drop_oldest_ghost(arc, FREQUENT);
        else
            break;
    }
}

static void take_out(struct l1_lane *lane, l1_ref ref)
{
    l1_queue_remove(&lane->queues[queue_of(ref)], ref);
}

static void touch(struct l1_lane *lane, l1_ref ref)
{
    l1_queue_move(&lane->queues[queue_of(ref)], &lane->queues[FREQUENT], ref);
    l1_mark_use(l1_node(ref));
}

static bool review(struct l1_lane *lane, uint64_t cache_entries)
{
    if (lane->state.arc.capacity > 2 * cache_entries + 64)
        drop_all_ghosts(lane);
    return false;
}

const struct l1_policy l1_arc = {.bytes_per_entry = sizeof(struct l1_arc_ghost),
                                 .insert = insert,
                                 .victim = victim,
                                 .remove = take_out,
                                 .touch = touch,
                                 .review = review,
                                 .reset = drop_all_ghosts};
