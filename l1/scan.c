/* Walks the entries in the order of their hashes, which no resize changes. Each bucket is one
 * read; a lock is taken only to evict. */
#include "l1/hold.h"
#include "l1/quota.h"

struct scan {
    struct l1 *l1;
    enum l1_cause (*visit)(void *arg, const struct l1_item *item, unsigned heat);
    void *arg;
    size_t shown, evicted;
};

struct shown {
    struct l1_item item;
    struct l1_node *node;
};

void l1_hasten(const struct l1_item *item, uint64_t expires_ms)
{
    /* The word's low bits never change, so the lower word has the earlier deadline. */
    _Atomic uint64_t *expiry = &((const struct shown *)item)->node->expiry;
    base_lower(expiry, expires_ms << 16 | (uint16_t)base_peek(expiry));
}

static enum l1_cause show(struct scan *scan, l1_ref ref)
{
    struct l1_node *node = l1_node(ref);
    const struct l1_policy *policy = scan->l1->policy;
    struct shown shown = {.node = node};
    l1_node_read(node, &shown.item);
    scan->shown++;
    unsigned heat = policy->heat
                        ? policy->heat(node)
                        : base_min(l1_node_mark(node) + base_peek(&node->hits), L1_MAX_HEAT);
    return scan->visit(scan->arg, &shown.item, heat);
}

static void evict(struct scan *scan, l1_ref ref, uint64_t hash, enum l1_cause cause)
{
    struct l1_lane *lane = scan->l1->lanes[l1_node_lane(l1_node(ref))];
    tierce_key key = l1_node_key(l1_node(ref));
    base_take_lock(&lane->lock, BASE_HELD);
    struct l1_hold hold = l1_hold_key(lane, hash, key.data, key.size);
    if (hold.ref != ref) /* replaced or moved meanwhile */
        cause = hold.ref ? show(scan, hold.ref) : L1_KEEP;
    if (cause != L1_KEEP) {
        l1_lane_remove(hold.lane, hold.ref, hash, cause);
        l1_lane_refund(hold.lane, true);
        scan->evicted++;
    }
    l1_release_key(hold);
}

static void prefetch_nodes(struct l1_bucket *bucket)
{
    for (size_t i = 0; i < L1_BUCKET_SLOTS; i++) {
        l1_ref ref = atomic_load(&bucket->refs[i]);
        if (ref)
            base_prefetch(l1_node(ref), L1_KEY_LINES);
    }
}

/* Shows the entries whose hashes run from `start` to the end of its bucket, and returns that. */
static uint64_t scan_bucket(struct scan *scan, uint64_t start)
{
    struct l1_index *index = &scan->l1->index;
    struct l1_table *table = l1_index_table(index);
    struct l1_bucket *home = l1_home(table, start), *bucket = home;
    uint64_t end = (((uint64_t)(home - table->buckets + 1) << 32) + table->size - 1) / table->size;
    prefetch_nodes(l1_next_bucket(table, l1_next_bucket(table, home)));

    do {
        for (size_t i = 0; i < L1_BUCKET_SLOTS; i++) {
            l1_ref ref = atomic_load(&bucket->refs[i]);
            if (!ref)
                continue;
            uint64_t hash = l1_node_hash(index, l1_node(ref));
            if ((uint32_t)hash < start || (uint32_t)hash >= end)
                continue;
            enum l1_cause cause = show(scan, ref);
            if (cause != L1_KEEP)
                evict(scan, ref, hash, cause);
        }
    } while (base_peek(&bucket->overflow) && (bucket = l1_next_bucket(table, bucket)) != home);
    return end;
}

size_t l1_scan(struct l1 *l1, uint64_t *cursor, size_t budget,
               enum l1_cause (*visit)(void *arg, const struct l1_item *item, unsigned heat),
               void *arg)
{
    struct scan scan = {l1, visit, arg};
    size_t buckets = 0;
    for (unsigned i = 0; i < l1->lane_count; i++) { /* so as to see each put already admitted */
        base_take_lock(&l1->lanes[i]->lock, BASE_HELD);
        base_unlock(&l1->lanes[i]->lock);
    }
    do {
        struct l1_thread *self = l1_enter();
        if (!self) { /* A pass must not leave what it might have evicted. */
            l1_clear(l1, L1_PRESSURE);
            *cursor = 0;
            break;
        }
        *cursor = (uint32_t)scan_bucket(&scan, *cursor);
        l1_leave(self);
    } while (*cursor && scan.shown < budget && ++buckets < budget);
    return scan.evicted;
}
