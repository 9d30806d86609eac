/* Least frequently used, with exact counts, in constant time. The one queue is sorted by count and
 * then by last use. Nodes of one count form a group, which their marks name, and which knows its
 * last node. Under the lane's lock. */
#include <stdlib.h>

#include "l1/lane.h"

struct l1_lfu_group {
    uint64_t count;
    l1_ref last; /* in a free group, the next free group */
};

/* Group 0 is for a count of one. It is not in the array, so an insertion never allocates. */
static l1_ref *last_of(struct l1_lane *lane, unsigned group)
{
    return group ? &lane->state.lfu.groups[group].last : &lane->state.lfu.last_newcomer;
}

static uint64_t count_of(struct l1_lane *lane, unsigned group)
{
    return group ? lane->state.lfu.groups[group].count : 1;
}

static unsigned group_of(l1_ref ref)
{
    return l1_node_mark(l1_node(ref));
}

static bool grow(struct l1_lfu_state *state)
{
    uint32_t capacity = state->capacity ? 2 * state->capacity : L1_MAX_HEAT + 1;
    struct l1_lfu_group *groups =
        capacity <= UINT16_MAX + 1 ? realloc(state->groups, capacity * sizeof *groups) : NULL;
    if (!groups)
        return false;
    memset(groups + state->capacity, 0, (capacity - state->capacity) * sizeof *groups);
    state->groups = groups;
    state->used = (uint32_t)base_max(state->used, L1_MAX_HEAT + 1);
    state->capacity = capacity;
    return true;
}

/* Zero if there can be no more. Low counts have fixed groups, so that a mark tells its heat. */
static unsigned new_group(struct l1_lfu_state *state, uint64_t count)
{
    unsigned group;
    if (!state->groups && !grow(state))
        return 0;
    if (count <= L1_MAX_HEAT + 1) {
        group = (unsigned)count - 1;
    } else if (state->free) {
        group = state->free;
        state->free = (uint16_t)state->groups[group].last;
    } else if (state->used < state->capacity || grow(state)) {
        group = state->used++;
    } else {
        return 0;
    }
    state->groups[group] = (struct l1_lfu_group){count};
    return group;
}

/* Links a node after `prev`, or at the front if that is zero, as the last of its group. */
static void place(struct l1_lane *lane, l1_ref ref, l1_ref prev, unsigned group)
{
    struct l1_queue *queue = lane->queues;
    if (prev) {
        l1_link(prev, ref, l1_node(prev)->next);
        queue->count++;
    } else {
        l1_queue_push(queue, ref);
        queue->front = ref;
    }
    l1_node_set_mark(l1_node(ref), group);
    *last_of(lane, group) = ref;
}

static l1_ref before(struct l1_lane *lane, l1_ref ref)
{
    return ref == lane->queues->front ? 0 : l1_node(ref)->prev;
}

static void take_out(struct l1_lane *lane, l1_ref ref)
{
    unsigned group = group_of(ref);
    l1_ref prev = before(lane, ref), *last = last_of(lane, group);
    if (*last == ref)
        *last = prev && group_of(prev) == group ? prev : 0;
    if (group > L1_MAX_HEAT && !*last) {
        *last = lane->state.lfu.free;
        lane->state.lfu.free = (uint16_t)group;
    }
    l1_queue_remove(lane->queues, ref);
}

static void insert(struct l1_lane *lane, struct l1_arrival arrival)
{
    l1_lane_make_room(lane, arrival.charge);
    place(lane, arrival.ref, *last_of(lane, 0), 0);
}

static void touch(struct l1_lane *lane, l1_ref ref)
{
    base_poke(&l1_node(ref)->hits, 0);
    uint64_t count = count_of(lane, group_of(ref)) + 1;
    l1_ref prev = *last_of(lane, group_of(ref)), next = l1_node(prev)->next;
    unsigned group = group_of(next);
    if (next != lane->queues->front && count_of(lane, group) == count)
        prev = *last_of(lane, group);
    else if (!(group = new_group(&lane->state.lfu, count)))
        return;
    else if (prev == ref)
        prev = before(lane, ref);
    take_out(lane, ref);
    place(lane, ref, prev, group);
}

static l1_ref front(struct l1_lane *lane)
{
    return lane->queues->front;
}

static l1_ref victim(struct l1_lane *lane)
{
    return l1_first_unused(lane, front);
}

static void moved(struct l1_lane *lane, l1_ref old, l1_ref ref)
{
    l1_ref *last = last_of(lane, group_of(ref));
    if (*last == old)
        *last = ref;
}

static void reset(struct l1_lane *lane)
{
    free(lane->state.lfu.groups);
}

const struct l1_policy l1_lfu = {.insert = insert,
                                 .victim = victim,
                                 .remove = take_out,
                                 .touch = touch,
                                 .moved = moved,
                                 .reset = reset};
