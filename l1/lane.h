/* The inside of a cache.
 *
 * Every node belongs to a lane: a lock, a heap, a policy's queues and a share of the limits. A
 * cache has one lane, and so one exact order, until two puts collide. Then, if its policy allows,
 * it opens more. A thread keeps to one lane for a turn of puts and then moves on, so threads seldom
 * share a lane's cache lines, and every lane sees a fair sample of the keys.
 *
 * Lock order: `debtor`, lanes by number, a key's bucket, the arena. A thread may wait for a lock
 * inside a read, so none waits for readers while it holds a lock or is reading. */
#pragma once

#include "l1/epoch.h"
#include "l1/heap.h"
#include "l1/policy.h"
#include "l1/table.h"

enum {
    L1_MAX_LANES = 16,
    L1_MAX_SPARED = 256, /* entries that one eviction may pass over */
    L1_TURN = 128        /* puts */
};

/* Further kinds of holder of a lane's lock. */
enum {
    L1_HELD_BY_PUT = BASE_HELD + 1,
    L1_HELD_BY_HIT
};

#define L1_NO_LIMIT (INT64_C(1) << 62)

/* Removed nodes, linked by `next`. */
struct l1_chain {
    l1_ref first, last;
    uint64_t bytes;
};

struct l1_lane {
    _Alignas(BASE_CACHE_LINE) base_lock lock; /* Guards the rest; other lanes peek at the sizes. */
    uint8_t number;
    bool evicted_in_turn, freed_body_in_turn;
    struct l1 *l1;
    _Atomic int64_t entries, bytes;
    int64_t entry_quota, byte_quota;
    int64_t turn_left;
    uint64_t turn_bytes;

    struct l1_queue queues[L1_QUEUES];
    union l1_policy_state state;

    /* Removed nodes pass through all three: not yet given an epoch, waiting for it, and unseen. */
    struct l1_chain fresh, waiting, ripe;
    uint64_t waiting_epoch;
    uint64_t cleared_bytes; /* to free before the last clear's nodes are all gone */

    uint64_t evicted[L1_CAUSES];
    struct l1_heap heap;
};

struct l1 {
    struct l1_index index; /* changes shape only under every lane's lock */

    /* With the index, all that a hit reads. */
    bool orders_hits;         /* the policy has `touch` */
    _Atomic uint8_t stamp;    /* see l1_set_plain */
    _Atomic uint64_t floor;   /* likewise */
    _Atomic size_t size_hint; /* L1_SHORT_SIZE once it has held a value that long */
    size_t local_offset;      /* in a thread's record */

    const struct l1_policy *policy;
    size_t bytes_per_entry; /* beside its node */
    unsigned number;        /* in the process */
    uint64_t hits_before;   /* under that number */

    /* Written under `debtor`. Quota moves in slices, so that lanes seldom meet at the spare. */
    _Atomic int64_t max_entries, max_bytes, entry_slice, byte_slice;

    /* Written under every lane's lock. */
    _Atomic unsigned lane_count;
    _Atomic uint64_t cleared_epoch;
    struct l1_lane *lanes[L1_MAX_LANES];
    struct l1_ghosts ghosts;

    _Alignas(BASE_CACHE_LINE) _Atomic uint64_t clocks[L1_CLOCKS]; /* the adaptive policy's */

    /* The part of the limits that is in no lane's quota. */
    _Alignas(BASE_CACHE_LINE) _Atomic int64_t spare_entries, spare_bytes;
    _Atomic int64_t building_bytes; /* of large bodies not yet stored */
    base_lock debtor;               /* held by the one thread that may make the spare negative */
    atomic_bool crowded;            /* two puts have collided */
};

/* ---- lane.c: with no lane's lock held, unless it says so ---- */

/* Adds a lane, locked, under the lock of every other. False for lack of memory. */
bool l1_lane_add(struct l1 *l1);
void l1_lane_destroy(struct l1_lane *lane);
void l1_lock_all(struct l1 *l1);
void l1_unlock_all(struct l1 *l1);
uint64_t l1_count_entries(struct l1 *l1);
struct l1_lane *l1_fullest_lane(struct l1 *l1);

/* Evicts up to `count` from a lane, and hands back all its unused quota. Returns the number. */
size_t l1_lane_shed(struct l1_lane *lane, size_t count, enum l1_cause cause);

/* Under `debtor`: takes from the spare, evicting until that is no longer negative. */
void l1_borrow(struct l1 *l1, int64_t entries, int64_t bytes, enum l1_cause cause);

/* ---- lane.c: under the lane's lock ---- */

/* Evicts the policy's victims until the lane has room for one more entry. */
void l1_lane_make_room(struct l1_lane *lane, int64_t charge);
/* Removes a node from the index, and forgets it. */
void l1_lane_remove(struct l1_lane *lane, l1_ref ref, uint64_t hash, enum l1_cause cause);
/* Removes a node that has left the index. */
void l1_lane_forget(struct l1_lane *lane, l1_ref ref);
/* Gives `ref` the place of a node that has left the index. */
void l1_lane_succeed(struct l1_lane *lane, l1_ref old, l1_ref ref);
/* Forgets every node at once. */
void l1_lane_clear(struct l1_lane *lane, enum l1_cause cause);

/* Makes every removed node that is not ripe wait for a new epoch, which it returns. */
uint64_t l1_lane_seal(struct l1_lane *lane);
/* Moves removed nodes a stage towards ripe, if readers allow. */
void l1_lane_ripen(struct l1_lane *lane);
/* Frees about `most_bytes` of ripe nodes, or until no more than `keep_bytes` are left. */
void l1_lane_free(struct l1_lane *lane, uint64_t most_bytes, uint64_t keep_bytes);
/* A slot, if possible a ripe node's. Zero for lack of memory. */
l1_ref l1_lane_alloc(struct l1_lane *lane, size_t slot_size);
/* Empties one sparse page, if the heap needs it. */
bool l1_lane_compact(struct l1_lane *lane);

/* ---- read.c: inside a read ---- */

/* All of l1_hit. `likely` is a node that is probably the key's, or NULL. */
enum l1_finding l1_look(struct l1 *l1, const void *key, size_t key_size, uint64_t now_ms,
                        tierce_value *value, struct l1_node *likely);

/* Tells a policy that orders its hits of one, or if its lane is busy, leaves word in the node. */
void l1_reorder(struct l1 *l1, struct l1_node *node);

/* ---- upkeep.c: with no lock held, and outside a read ---- */

/* Ends a lane's turn of puts. */
void l1_end_turn(struct l1_lane *lane, struct l1_local *local);
/* One step of the work that needs every lane's lock. False for lack of memory. */
bool l1_refit(struct l1 *l1);

/* ---- Inlined into hits and puts ---- */

static inline struct l1_local *l1_local(const struct l1 *l1, struct l1_thread *thread)
{
    return (struct l1_local *)((char *)thread + l1->local_offset);
}

/* What an entry counts for against max_bytes. */
static inline int64_t l1_charge(const struct l1 *l1, struct l1_sizes sizes)
{
    return (int64_t)(sizes.slot + sizes.slot / 64 + sizes.body + l1->bytes_per_entry);
}

static inline void l1_chain_append(struct l1_chain *chain, struct l1_chain more)
{
    if (!more.first)
        return;
    if (chain->first)
        l1_node(chain->last)->next = more.first;
    else
        chain->first = more.first;
    chain->last = more.last;
    chain->bytes += more.bytes;
}

static inline void l1_lane_count(struct l1_lane *lane, int64_t entries, int64_t bytes)
{
    base_poke(&lane->entries, base_peek(&lane->entries) + entries);
    base_poke(&lane->bytes, base_peek(&lane->bytes) + bytes);
}

static inline bool l1_lane_has_room(struct l1_lane *lane, int64_t entries, int64_t bytes)
{
    return base_peek(&lane->entries) + entries <= lane->entry_quota &&
           base_peek(&lane->bytes) + bytes <= lane->byte_quota;
}

/* Counts out a node that has left the index and its queue, and keeps it until readers have too. */
static inline void l1_lane_retire(struct l1_lane *lane, l1_ref ref)
{
    struct l1_node *node = l1_node(ref);
    int64_t charge = l1_charge(lane->l1, l1_node_sizes(node));
    node->prev = 0;
    l1_lane_count(lane, -1, -charge);
    l1_chain_append(&lane->fresh, (struct l1_chain){ref, ref, (uint64_t)charge});
}

/* l1_lane_remove, for a node that the policy has already taken out of its queue. */
static inline void l1_lane_drop(struct l1_lane *lane, l1_ref ref, uint64_t hash,
                                enum l1_cause cause)
{
    l1_index_replace(&lane->l1->index, hash, ref, 0);
    l1_lane_retire(lane, ref);
    lane->evicted[cause]++;
}

static inline void l1_count_use(struct l1_node *node)
{
    uint8_t hits = base_peek(&node->hits);
    if (hits < L1_MAX_HITS)
        base_poke(&node->hits, hits + 1);
}

/* How a hit avoids writing to a hot node. A branch is often guessed wrong; but on some processors a
 * store whose address is picked late holds up the next get, which is worse. */
enum l1_counting {
    L1_BY_BRANCH,
    L1_BY_ADDRESS
};

BASE_INLINE void l1_count_hit(struct l1 *l1, struct l1_node *node, enum l1_counting counting)
{
    struct l1_local *local = l1_local(l1, l1_self);
    base_poke(&local->hits, base_peek(&local->hits) + 1);
    uint8_t hits = base_peek(&node->hits);
    if (BASE_UNLIKELY(l1->orders_hits)) {
        if (hits < L1_MAX_HITS)
            l1_reorder(l1, node);
    } else if (counting == L1_BY_ADDRESS) {
        base_poke((_Atomic uint8_t *)base_pick_below(hits, L1_MAX_HITS, (uintptr_t)&node->hits,
                                                     (uintptr_t)&local->spare_count),
                  hits + 1);
    } else {
        l1_count_use(node);
    }
}

/* For a policy that orders its hits: the first choice without a use that found the lane busy. */
static inline l1_ref l1_first_unused(struct l1_lane *lane, l1_ref (*choose)(struct l1_lane *lane))
{
    l1_ref ref = choose(lane);
    for (unsigned i = 0; i < L1_MAX_SPARED && base_peek(&l1_node(ref)->hits); i++) {
        lane->l1->policy->touch(lane, ref);
        ref = choose(lane);
    }
    return ref;
}
