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

static struct l1_node *find(struct l1 *l1, const void *key, size_t key_size)
{
    uint64_t hash = l1_hash(&l1->index.hasher, key, key_size);
    l1_ref ref = l1_table_find(l1_index_table(&l1->index), hash, key, key_size);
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

uint64_t l1_prepare_put(struct l1 *l1, const void *key, size_t key_size)
{
    uint64_t hash = l1_hash(&l1->index.hasher, key, key_size);
    l1_ghost_prefetch(&l1->ghosts, hash);
    struct l1_thread *self = l1_enter();
    if (self) {
        base_prefetch_to_write(l1_home(l1_index_table(&l1->index), hash), 1);
        l1_leave(self);
    }
    return hash;
}

bool l1_lacks(struct l1 *l1, uint64_t hash)
{
    struct l1_thread *self = l1_enter();
    if (!self)
        return false;
    struct l1_table *table = l1_index_table(&l1->index);
    struct l1_bucket *home = l1_home(table, hash), *bucket = home;
    unsigned matches;
    while (!(matches = l1_match(bucket, l1_tag(hash))) && base_peek(&bucket->overflow) &&
           (bucket = l1_next_bucket(table, bucket)) != home)
        ;
    l1_leave(self);
    return !matches;
}

static bool cleared_during_read(struct l1 *l1)
{
    return base_peek(&l1_self->state) < l1->cleared_epoch;
}

BASE_APART void l1_reorder(struct l1 *l1, struct l1_node *node)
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
    l1_count_hit(l1, node, l1_local(l1, l1_self));
}

/* The node that is probably the key's, or NULL. */
static struct l1_node *guess(struct l1_table *table, uint64_t hash)
{
    struct l1_bucket *bucket = l1_home(table, hash);
    unsigned matches = l1_match(bucket, l1_tag(hash));
    if (!matches && base_peek(&bucket->overflow))
        matches = l1_match(bucket = l1_next_bucket(table, bucket), l1_tag(hash));
    l1_ref ref = matches ? atomic_load(&bucket->refs[__builtin_ctz(matches)]) : 0;
    return ref ? l1_node(ref) : NULL;
}

static void prefetch_rest(struct l1_node *node, size_t lines_done)
{
    size_t lines = l1_node_sizes(node).slot / BASE_CACHE_LINE + 2;
    if (node->shape == L1_BOXED)
        l1_prefetch_body(node);
    else if (lines > lines_done)
        base_prefetch((char *)node + lines_done * BASE_CACHE_LINE, lines - lines_done);
}

void l1_prefetch(struct l1 *l1, const tierce_key *keys, size_t count)
{
    struct l1_thread *self = l1_enter();
    if (!self)
        return;
    struct l1_table *table = l1_index_table(&l1->index);
    uint64_t hashes[L1_PREFETCH_KEYS];
    for (size_t i = 0; i < count; i++) {
        bool valid = keys[i].data && keys[i].size <= TIERCE_MAX_KEY_SIZE;
        hashes[i] = valid ? l1_hash(&l1->index.hasher, keys[i].data, keys[i].size) : 0;
        base_prefetch(l1_home(table, hashes[i]), 1);
    }

    /* A masked copy waits for every line under its vectors, however short the value. */
    bool all_short = !base_peek(&l1->size_hint);
    size_t lines = all_short ? 4 : 6;
    struct l1_node *nodes[L1_PREFETCH_KEYS];
    for (size_t i = 0; i < count; i++)
        if ((nodes[i] = guess(table, hashes[i])))
            base_prefetch(nodes[i], lines);
    for (size_t i = 0; i < count && !all_short; i++)
        if (nodes[i])
            prefetch_rest(nodes[i], lines);
    l1_leave(self);
}

void l1_set_plain(struct l1 *l1, uint8_t stamp, uint64_t floor)
{
    if (base_peek(&l1->stamp) == stamp && base_peek(&l1->floor) == floor)
        return; /* every hit reads their cache line */
    base_poke(&l1->stamp, stamp);
    l1->floor = floor;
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
    if (!reaches_floor(l1, &item) || item.stamp != base_peek(&l1->stamp) ||
        now_ms >= item.expires_ms || item.size >= value->capacity)
        return L1_PASSED_OVER;
    value->size = item.size;
    value->age_ms = now_ms - base_min(now_ms, item.born_ms);
    value->data[item.size] = '\0';
    memcpy(value->data, item.data, item.size);
    l1_count_hit(l1, node, l1_local(l1, l1_self));
    return L1_HIT;
}

BASE_FLAT enum l1_finding l1_hit(struct l1 *l1, const void *key, size_t key_size, uint64_t now_ms,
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
