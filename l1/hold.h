/* The locks that a change to one key takes. lane.h has their order. */
#pragma once

#include "l1/lane.h"

/* Taken inside a read. */
struct l1_hold {
    struct l1_lane *lane; /* its node's, if it has one */
    base_lock *key_lock;  /* NULL if there is one lane, whose lock is enough */
    l1_ref ref;           /* zero if it is absent */
};

static inline void l1_release_key(struct l1_hold hold)
{
    if (hold.key_lock)
        base_unlock(hold.key_lock);
    base_unlock(&hold.lane->lock);
}

/* `lane` is locked. The key's node may turn out to be another's. */
static inline struct l1_hold l1_try_key(struct l1_lane *lane, uint64_t hash, const void *key,
                                        size_t key_size)
{
    struct l1_table *table = l1_index_table(&lane->l1->index);
    base_lock *key_lock = lane->l1->lane_count > 1 ? &l1_home(table, hash)->lock : NULL;
    if (key_lock)
        base_take_lock(key_lock, BASE_HELD);
    return (struct l1_hold){lane, key_lock,
                            l1_table_probe(table, hash, &(tierce_key){key, key_size})};
}

/* Exchanges the locks until the lane is that of the key's node. */
BASE_APART __attribute__((unused)) static struct l1_hold
l1_follow_key(struct l1_hold hold, uint64_t hash, const void *key, size_t key_size)
{
    while (hold.ref && l1_node_lane(l1_node(hold.ref)) != hold.lane->number) {
        l1_release_key(hold);
        struct l1_lane *lane = hold.lane->l1->lanes[l1_node_lane(l1_node(hold.ref))];
        base_take_lock(&lane->lock, BASE_HELD);
        hold = l1_try_key(lane, hash, key, key_size);
    }
    return hold;
}

/* `lane` is locked, and is the one held if the key is absent. */
static inline struct l1_hold l1_hold_key(struct l1_lane *lane, uint64_t hash, const void *key,
                                         size_t key_size)
{
    struct l1_hold hold = l1_try_key(lane, hash, key, key_size);
    return hold.ref && hold.key_lock ? l1_follow_key(hold, hash, key, key_size) : hold;
}
