/* Puts and removals. lane.h has the locking rules. */
#include "base/status.h"
#include "l1/hold.h"
#include "l1/quota.h"

enum {
    LARGE_BODY_SIZE = 32 << 10,
    BYTES_PER_PUT = 1024 /* a larger entry uses more of a turn */
};

enum outcome {
    STORED,
    REFUSED,
    TOO_LARGE,
    NO_MEMORY,
    NEEDS_QUOTA,
    NEEDS_TABLE
};

/* One put under way. */
struct put {
    const struct l1_item *item;
    bool (*admit)(void *arg);
    void *arg;
    uint64_t hash;
    size_t slot_size;
    int64_t charge;
    bool too_large, no_memory; /* why it has no body, if it needs one */
    bool borrowed;             /* it holds `debtor`, and quota for itself */
    struct l1_body *body;      /* until a node takes it */
};

BASE_RARE static struct l1_lane *lock_another_lane(struct l1 *l1, struct l1_local *local,
                                                   uint8_t kind, uint8_t holder)
{
    for (unsigned round = 0;; round++) {
        if (holder == L1_HELD_BY_PUT && kind == L1_HELD_BY_PUT && !base_peek(&l1->crowded))
            base_poke(&l1->crowded, true);
        base_pause(round);
        local->lane = (local->lane + 1) % l1->lane_count;
        struct l1_lane *lane = l1->lanes[local->lane];
        if (!(holder = base_peek(&lane->lock)) && !(holder = base_try_lock(&lane->lock, kind)))
            return lane;
    }
}

/* Locks the thread's lane, or rather than wait, another. */
BASE_INLINE struct l1_lane *lock_lane(struct l1 *l1, struct l1_local *local, uint8_t kind)
{
    struct l1_lane *lane = l1->lanes[local->lane < l1->lane_count ? local->lane : 0];
    uint8_t holder = base_try_lock(&lane->lock, kind);
    return holder ? lock_another_lane(l1, local, kind, holder) : lane;
}

/* True if the put ends the lane's turn. */
static bool count_turn(struct l1_lane *lane, int64_t charge)
{
    lane->turn_bytes += (uint64_t)charge;
    lane->turn_left -= 1 + (int64_t)((uint64_t)charge / BYTES_PER_PUT);
    return lane->turn_left <= 0;
}

/* Hands the policy a node that is already in the index. */
BASE_INLINE void enqueue(struct l1_lane *lane, const struct put *put, l1_ref ref)
{
    lane->evicted_in_turn |= !l1_lane_has_room(lane, 1, put->charge);
    lane->l1->policy->insert(lane, (struct l1_arrival){put->hash, ref, (uint32_t)put->charge});
    l1_lane_count(lane, 1, put->charge);
}

static void replace(struct l1_lane *lane, l1_ref old, l1_ref ref)
{
    l1_lane_succeed(lane, old, ref);
    if (lane->l1->orders_hits)
        lane->l1->policy->touch(lane, ref);
    else
        l1_count_use(l1_node(ref));
}

/* Under the key's locks. */
BASE_INLINE enum outcome store(struct l1_hold hold, struct put *put)
{
    struct l1_lane *lane = hold.lane;
    struct l1 *l1 = lane->l1;
    if (put->admit && !put->admit(put->arg))
        return REFUSED;
    if (BASE_UNLIKELY(put->too_large || put->charge > base_peek(&l1->max_bytes)))
        return TOO_LARGE;
    if (BASE_UNLIKELY(put->no_memory))
        return NO_MEMORY;

    int64_t growth = put->charge - (hold.ref ? l1_charge(l1, l1_node_sizes(l1_node(hold.ref))) : 0);
    l1_lane_draw(lane, !hold.ref, growth);
    if (lane->entry_quota < 1 || lane->byte_quota < put->charge)
        return NEEDS_QUOTA;

    l1_ref ref = l1_lane_alloc(lane, put->slot_size);
    if (!ref)
        return NO_MEMORY;
    l1_node(ref)->prev = 0;
    l1_node_write(l1_node(ref), put->item, put->body, lane->number);
    if (hold.ref) {
        l1_index_replace(&l1->index, put->hash, hold.ref, ref);
    } else if (!l1_index_add(&l1->index, put->hash, ref, hold.key_lock)) {
        l1_heap_free(&lane->heap, ref);
        return NEEDS_TABLE;
    }
    put->body = NULL;

    if (!hold.ref) {
        enqueue(lane, put, ref);
    } else if (l1_lane_has_room(lane, 0, growth)) {
        replace(lane, hold.ref, ref);
    } else { /* It comes as a new key, so that it cannot be its own victim. */
        l1_lane_forget(lane, hold.ref);
        enqueue(lane, put, ref);
    }
    return STORED;
}

/* A thread that cannot read cannot find a key either, so it removes them all. */
BASE_INLINE struct l1_thread *enter_or_clear(struct l1 *l1, enum l1_cause cause)
{
    struct l1_thread *self = l1_enter();
    if (BASE_UNLIKELY(!self))
        l1_clear(l1, cause);
    return self;
}

BASE_INLINE enum outcome try_put(struct l1 *l1, struct put *put)
{
    struct l1_thread *self = enter_or_clear(l1, L1_PRESSURE);
    if (!self)
        return NO_MEMORY;
    struct l1_hold hold = l1_hold_key(lock_lane(l1, l1_local(l1, self), L1_HELD_BY_PUT), put->hash,
                                      put->item->key, put->item->key_size);
    if (BASE_UNLIKELY(put->borrowed)) {
        hold.lane->entry_quota++;
        hold.lane->byte_quota += put->charge;
        put->borrowed = false;
        base_unlock(&l1->debtor);
    }
    enum outcome outcome = store(hold, put);
    if (hold.ref && (outcome == TOO_LARGE || outcome == NO_MEMORY))
        l1_lane_remove(hold.lane, hold.ref, put->hash, L1_SIZE);

    bool turn_over = outcome == STORED && count_turn(hold.lane, put->charge);
    l1_lane_refund(hold.lane, outcome == STORED);
    l1_release_key(hold);
    l1_leave(self);
    if (BASE_UNLIKELY(turn_over))
        l1_end_turn(hold.lane, l1_local(l1, self));
    return outcome;
}

/* For an entry that its lane cannot hold even when empty: takes quota from the others. */
static void borrow(struct l1 *l1, struct put *put)
{
    base_take_lock(&l1->debtor, BASE_HELD);
    put->borrowed = put->charge <= l1->max_bytes;
    if (put->borrowed)
        l1_borrow(l1, 1, put->charge, L1_SIZE);
    else
        base_unlock(&l1->debtor);
}

/* Waits until few enough large bodies are on their way, so that a crowd of threads cannot take
 * memory far past the limit. Returns the bytes to take off building_bytes afterwards. */
static int64_t wait_to_build(struct l1 *l1, size_t size)
{
    if (size < LARGE_BODY_SIZE)
        return 0;
    for (unsigned round = 0;; round++) {
        int64_t seen = l1->building_bytes, wanted = seen + (int64_t)size;
        if ((!seen || wanted <= l1_leeway(l1)) &&
            atomic_compare_exchange_strong(&l1->building_bytes, &seen, wanted))
            return (int64_t)size;
        base_pause(round);
    }
}

/* The rest of a put, after its first try. */
BASE_APART static tierce_status persist(struct l1 *l1, struct put put, enum outcome outcome)
{
    while (outcome == NEEDS_QUOTA || outcome == NEEDS_TABLE) {
        if (outcome == NEEDS_QUOTA)
            borrow(l1, &put);
        outcome = outcome == NEEDS_TABLE && !l1_refit(l1) ? NO_MEMORY : try_put(l1, &put);
    }
    if (put.body)
        l1_body_release(put.body);

    switch (outcome) {
    case STORED:
        return TIERCE_OK;
    case REFUSED:
        return TIERCE_OVERTAKEN;
    case TOO_LARGE:
        return base_fail(TIERCE_TOO_LARGE,
                         "an entry of %lld bytes does not fit the cache's %lld; raise its max_size",
                         (long long)put.charge, (long long)base_peek(&l1->max_bytes));
    default:
        return base_no_memory();
    }
}

BASE_APART static tierce_status put_with_body(struct l1 *l1, struct put put, size_t body_size)
{
    int64_t building = 0;
    put.too_large = put.charge > base_peek(&l1->max_bytes);
    if (!put.too_large) {
        building = wait_to_build(l1, body_size);
        put.body = l1_body_new(put.item);
        put.no_memory = !put.body;
    }
    enum outcome outcome = try_put(l1, &put);
    tierce_status status = persist(l1, put, outcome);
    if (building)
        l1->building_bytes -= building;
    return status;
}

tierce_status l1_put(struct l1 *l1, const struct l1_item *item, bool (*admit)(void *arg), void *arg)
{
    struct l1_sizes sizes = l1_item_sizes(item);
    struct put put = {.item = item,
                      .admit = admit,
                      .arg = arg,
                      .hash =
                          item->hash ? item->hash : l1_prepare_put(l1, item->key, item->key_size),
                      .slot_size = sizes.slot,
                      .charge = l1_charge(l1, sizes)};
    if (BASE_UNLIKELY(item->size >= L1_SHORT_SIZE && !base_peek(&l1->size_hint)))
        base_poke(&l1->size_hint, L1_SHORT_SIZE);
    if (sizes.body)
        return put_with_body(l1, put, sizes.body);
    enum outcome outcome = try_put(l1, &put);
    return BASE_LIKELY(outcome == STORED) ? TIERCE_OK : persist(l1, put, outcome);
}

bool l1_remove(struct l1 *l1, const void *key, size_t key_size, enum l1_cause cause)
{
    struct l1_thread *self = enter_or_clear(l1, cause);
    if (!self)
        return false;
    uint64_t hash = l1_hash(&l1->index.hasher, key, key_size);
    struct l1_hold hold =
        l1_hold_key(lock_lane(l1, l1_local(l1, self), BASE_HELD), hash, key, key_size);
    if (hold.ref) {
        l1_lane_remove(hold.lane, hold.ref, hash, cause);
        l1_lane_refund(hold.lane, true);
    }
    l1_release_key(hold);
    l1_leave(self);
    return hold.ref;
}

void l1_expire(struct l1 *l1, const void *key, size_t key_size, uint64_t expires_ms)
{
    struct l1_thread *self = enter_or_clear(l1, L1_EXPIRED);
    if (!self)
        return;
    struct l1_hold hold = l1_hold_key(lock_lane(l1, l1_local(l1, self), BASE_HELD),
                                      l1_hash(&l1->index.hasher, key, key_size), key, key_size);
    if (hold.ref && expires_ms < l1_node_expires_ms(l1_node(hold.ref)))
        l1_node_set_expiry(l1_node(hold.ref), expires_ms);
    l1_release_key(hold);
    l1_leave(self);
}
