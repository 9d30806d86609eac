/* What an eviction policy provides, and the state of each. A policy orders the nodes of one lane,
 * in its queues and with their 16-bit marks, and is called under that lane's lock. */
#pragma once

#include "l1/queue.h"

struct l1;
struct l1_lane;

enum {
    L1_QUEUES = 3,
    L1_MAX_HEAT = 15
};

/* Any function may be NULL but `victim`, `insert` and `remove`. */
struct l1_policy {
    size_t bytes_per_entry; /* that it allocates beside the nodes */
    bool many_lanes;        /* it works as well on each part of a cache as on the whole */

    /* With no lock: a key may soon arrive. */
    void (*expect)(struct l1 *l1, uint64_t hash);

    /* A new key comes: `arrive`, then any evictions to make room, then `insert`. */
    void (*arrive)(struct l1_lane *lane, uint64_t hash);
    void (*insert)(struct l1_lane *lane, l1_ref ref);

    /* Chooses the next to go, from a lane that is not empty. */
    l1_ref (*victim)(struct l1_lane *lane);
    /* Before `remove`, for a victim that makes room for a new key. */
    void (*remember)(struct l1_lane *lane, l1_ref ref, uint64_t hash);
    void (*remove)(struct l1_lane *lane, l1_ref ref);

    /* A use. Without it, or while the lane is locked, a use only adds to the node's `hits`. */
    void (*touch)(struct l1_lane *lane, l1_ref ref);
    /* `ref` has taken the place and the mark of `old`. */
    void (*moved)(struct l1_lane *lane, l1_ref old, l1_ref ref);

    /* After every turn of puts. True if it wants `refit`, which runs under every lane's lock. */
    bool (*review)(struct l1_lane *lane, uint64_t cache_entries);
    void (*refit)(struct l1 *l1, uint64_t cache_entries);
    /* Frees what it has allocated. The caller then zeroes the state. */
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

/* What the adaptive policy's lanes share. The ghosts are hints: a race only loses one. */
struct l1_ghosts {
    _Atomic(_Atomic uint32_t *) slots; /* These two change under every lane's lock. */
    _Atomic uint64_t buckets;
    _Alignas(64) _Atomic uint64_t clocks[L1_CLOCKS];
};

union l1_policy_state {
    struct l1_adaptive_state {
        uint64_t clocks[L1_CLOCKS], shared_clocks[L1_CLOCKS]; /* now, and at the last review */
        uint64_t step;                                        /* of a clock, for one event */
        uint32_t capacity, small_target;
        uint32_t ghost;  /* the arriving key's, or zero */
        bool evicting;   /* for the arriving key */
        bool bound_main; /* the arriving key is */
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
