/* Reads, for every processor and every entry; hit.h has the fastest case. No thread can block them:
 * a policy that orders its hits only tries its lane's lock. */
#include "l1/lane.h"

enum {
    PATIENT_SPINS = 2048 /* some tens of microseconds */
};

/* An l1_entry is a node, or one byte into a body, so that a loan can outlast the node. */
static struct l1_body *body_of(struct l1_entry *entry)
{
    return (uintptr_t)entry % 2 ? (void *)((char *)entry - 1) : NULL;
}

static struct l1_node *node_of(struct l1_entry *entry)
{
    struct l1_body *body = body_of(entry);
    return body ? atomic_load(&body->node) : (struct l1_node *)entry;
}

bool l1_read_begin(void)
{
    return l1_enter();
}

void l1_read_end(void)
{
    l1_leave(l1_self);
}

BASE_INLINE struct l1_node *find(struct l1 *l1, const void *key, size_t key_size)
{
    uint64_t hash = l1_hash(&l1->index.hasher, key, key_size);
    l1_ref ref = l1_table_probe(l1_index_table(&l1->index), hash, &(tierce_key){key, key_size});
    return ref ? l1_node(ref) : NULL;
}

struct l1_entry *l1_find(struct l1 *l1, const void *key, size_t key_size, struct l1_item *item)
{
    struct l1_node *node = find(l1, key, key_size);
    if (!node)
        return NULL;
    struct l1_body *body = l1_node_body(node);
    l1_node_read(node, item);
    return body ? (void *)((char *)body + 1) : (void *)node;
}

bool l1_lacks(struct l1 *l1, uint64_t hash)
{
    struct l1_thread *self = l1_enter();
    if (!self)
        return false;
    bool lacks = !l1_table_probe(l1_index_table(&l1->index), hash, NULL);
    l1_leave(self);
    return lacks;
}

static bool cleared_during_read(struct l1 *l1)
{
    return base_peek(&l1_self->state) < l1->cleared_epoch;
}

void l1_reorder(struct l1 *l1, struct l1_node *node)
{
    struct l1_lane *lane = l1->lanes[0];
    /* Upkeep gets a moment to finish, so that it does not upset a lone thread's exact order. */
    for (unsigned spins = 0; spins < PATIENT_SPINS && base_peek(&lane->lock) == BASE_HELD; spins++)
        base_spin();
    if (base_peek(&lane->lock) || base_try_lock(&lane->lock, L1_HELD_BY_HIT)) {
        l1_count_use(node);
        return;
    }
    if (node->prev && !cleared_during_read(l1)) /* it is still in its queue */
        l1->policy->touch(lane, l1_node(node->prev)->next);
    base_unlock(&lane->lock);
}

void l1_touch(struct l1 *l1, struct l1_entry *entry, uint8_t stamp)
{
    struct l1_node *node = node_of(entry);
    if (base_peek(&node->stamp) != stamp)
        base_poke(&node->stamp, stamp);
    l1_count_hit(l1, node, L1_BY_ADDRESS);
}

void l1_set_plain(struct l1 *l1, uint8_t stamp, uint64_t floor)
{
    if (base_peek(&l1->stamp) == stamp && base_peek(&l1->floor) == floor)
        return; /* every hit reads their cache line */
    base_poke(&l1->stamp, stamp);
    l1->floor = floor;
}

uint8_t l1_stamp(struct l1 *l1)
{
    return base_peek(&l1->stamp);
}

/* A floor that has fallen since the node was found is not the node's. */
static bool reaches_floor(struct l1 *l1, const struct l1_item *item)
{
    return !item->extra_count || (base_peek(item->extra) >= l1->floor && !cleared_during_read(l1));
}

enum l1_finding l1_look(struct l1 *l1, const void *key, size_t key_size, uint64_t now_ms,
                        tierce_value *value, struct l1_node *likely)
{
    if (likely && likely->shape == L1_BOXED)
        l1_prefetch_body(likely);
    struct l1_node *node =
        likely && l1_node_has_key(likely, key, key_size) ? likely : find(l1, key, key_size);
    if (!node)
        return L1_ABSENT;
    struct l1_item item;
    l1_node_read(node, &item);
    if (!reaches_floor(l1, &item) || item.stamp != l1_stamp(l1) || now_ms >= item.expires_ms ||
        item.size >= value->capacity)
        return L1_PASSED_OVER;
    value->size = item.size;
    value->age_ms = now_ms - base_min(now_ms, item.born_ms);
    value->data[item.size] = '\0';
    memcpy(value->data, item.data, item.size);
    l1_count_hit(l1, node, L1_BY_ADDRESS);
    return L1_HIT;
}

enum l1_finding l1_hit(struct l1 *l1, const void *key, size_t key_size, uint64_t now_ms,
                       tierce_value *value)
{
    struct l1_thread *self = key_size <= TIERCE_MAX_KEY_SIZE ? l1_enter() : NULL;
    if (!self)
        return L1_PASSED_OVER;
    enum l1_finding finding = l1_look(l1, key, key_size, now_ms, value, NULL);
    l1_leave(self);
    return finding;
}

void l1_set_expiry(struct l1_entry *entry, uint64_t expires_ms)
{
    l1_node_set_expiry(node_of(entry), expires_ms);
}

bool l1_lend(struct l1_entry *entry)
{
    struct l1_body *body = body_of(entry);
    if (body)
        body->holders++;
    return body;
}

void l1_return(struct l1_entry *entry)
{
    l1_body_release(body_of(entry));
}
