/* The policies that need only one queue: fifo, lru and random. Under the lane's lock. */
#include "base/thread.h"
#include "l1/lane.h"

enum {
    RANDOM_TRIES = 64
};

static void push(struct l1_lane *lane, struct l1_arrival arrival)
{
    l1_lane_make_room(lane, arrival.charge);
    l1_queue_push(lane->queues, arrival.ref);
}

static void take_out(struct l1_lane *lane, l1_ref ref)
{
    l1_queue_remove(lane->queues, ref);
}

static l1_ref oldest(struct l1_lane *lane)
{
    return lane->queues->front;
}

static void move_to_back(struct l1_lane *lane, l1_ref ref)
{
    l1_mark_use(l1_node(ref));
    l1_queue_move(lane->queues, lane->queues, ref);
}

static l1_ref least_recent(struct l1_lane *lane)
{
    return l1_first_unused(lane, oldest);
}

static l1_ref any(struct l1_lane *lane)
{
    for (unsigned i = 0; i < RANDOM_TRIES; i++) {
        l1_ref ref = l1_index_sample(&lane->l1->index, base_thread_random());
        if (ref && l1_node(ref)->prev) /* not the key that is arriving */
            return ref;
    }
    return oldest(lane);
}

const struct l1_policy l1_fifo = {.insert = push, .victim = oldest, .remove = take_out};
const struct l1_policy l1_lru = {
    .insert = push, .victim = least_recent, .remove = take_out, .touch = move_to_back};
const struct l1_policy l1_random = {.insert = push, .victim = any, .remove = take_out};
