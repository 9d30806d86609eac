/* What an eviction policy provides, and the state of each. A policy orders the nodes of one lane,
 * in its queues and with their 16-bit marks, and is called under that lane's lock. */
#pragma once

#include "l1/ghosts.h"
#include "l1/queue.h"

struct l1;
struct l1_lane;

enum {
    L1_QUEUES = 2
};

/* A new key, whose node is in the index and in no queue. */
struct l1_arrival {
    uint64_t hash;
    l1_ref ref;
    uint32_t charge;
};

/* Any function may be NULL but `victim`, `insert` and `remove`. */
struct l1_policy {
    size_t bytes_per_entry; /* that it allocates beside the nodes */
    bool many_lanes;        /* it works as well on each part of a cache as on the whole */

    /* Evicts until the lane has room for it, as l1_lane_make_room does, and then queues it. */
    void (*insert)(struct l1_lane *lane, struct l1_arrival arrival);
    /* Chooses the next to go, from a lane that is not empty. */
    l1_ref (*victim)(struct l1_lane *lane);
    void (*remove)(struct l1_lane *lane, l1_ref ref);

    /* A use. Without it, or while the lane is locked, a use only adds to the node's `hits`. */
    void (*touch)(struct l1_lane *lane, l1_ref ref);
    /* `ref` has taken the place and the mark of `old`. */
    void (*moved)(struct l1_lane *lane, l1_ref old, l1_ref ref);

    /* After every turn of puts. True if it wants `refit`, which runs under every lane's lock. */
    bool (*review)(struct l1_lane *lane, uint64_t cache_entries);
    void (*refit)(struct l1 *l1, uint64_t cache_entries);
    /* Under every lane's lock: frees what it has allocated. The caller then zeroes the state. */
    void (*reset)(struct l1_lane *lane);

    /* With no lock. Without it, the mark plus the hits, up to L1_MAX_HEAT. */
    unsigned (*heat)(struct l1_node *node);
};

/* For a `touch` whose marks count uses. */
static inline void l1_mark_use(struct l1_node *node)
{
    base_poke(&node->hits, 0);
    if (l1_node_mark(node) < L1_MAX_HEAT)
        l1_node_set_mark(node, l1_node_mark(node) + 1U);
}

extern const struct l1_policy l1_adaptive, l1_lru, l1_lfu, l1_fifo, l1_random, l1_arc;

/* The adaptive policy's clocks, which count evictions from small and Main, and misses. */
enum {
    L1_CLOCKS = 3
};

union l1_policy_state {
    struct l1_adaptive_state {
        uint64_t clocks[L1_CLOCKS], shared_clocks[L1_CLOCKS]; /* now, and at the last review */
        uint64_t step;                                        /* of a clock, for one event */
        uint32_t capacity, small_target;
        uint32_t young_count;
        l1_ref oldest_young; /* if there are any */
        l1_ref foreseen;     /* a likely victim, or zero */
        uint64_t foreseen_hash;
        bool wants_ghosts;
    } adaptive;

    struct l1_lfu_state {
        struct l1_lfu_group *groups;
        uint32_t capacity, used;
        l1_ref last_newcomer;
        uint16_t free;
    } lfu;

    struct l1_arc_state {
        struct l1_arc_ghost *ghosts;
        uint32_t capacity, used, free, counts[2];
        double target; /* for the size of the recent queue */
        unsigned arrived_from;
    } arc;
};
