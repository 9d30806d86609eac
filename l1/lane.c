/* A lane's quota, and the life of its nodes from removal to reuse. lane.h has the locking rules. */
#include "l1/lane.h"

enum {
    MAX_BYTE_SLICE = 64 << 10
};

bool l1_lane_add(struct l1 *l1)
{
    struct l1_lane *lane = l1_array_new(sizeof *lane);
    if (!lane)
        return false;
    atomic_init(&lane->lock, L1_HELD);
    lane->l1 = l1;
    lane->number = (uint8_t)l1->lane_count;
    l1->lanes[lane->number] = lane;
    l1->lane_count++;
    return true;
}

void l1_lock_all(struct l1 *l1)
{
    for (unsigned i = 0; i < l1->lane_count; i++)
        l1_take_lock(&l1->lanes[i]->lock, L1_HELD);
}

void l1_unlock_all(struct l1 *l1)
{
    for (unsigned i = l1->lane_count; i-- > 0;)
        l1_unlock(&l1->lanes[i]->lock);
}

uint64_t l1_count_entries(struct l1 *l1)
{
    int64_t entries = 0;
    for (unsigned i = 0; i < l1->lane_count; i++)
        entries += l1_peek(&l1->lanes[i]->entries);
    return (uint64_t)entries;
}

struct l1_lane *l1_fullest_lane(struct l1 *l1)
{
    struct l1_lane *fullest = l1->lanes[0];
    for (unsigned i = 1; i < l1->lane_count; i++)
        if (l1_peek(&l1->lanes[i]->bytes) > l1_peek(&fullest->bytes))
            fullest = l1->lanes[i];
    return fullest;
}

/* ---- Quota ---- */

/* Quota moves in slices, so that lanes seldom meet at the spare; but a limit in entries is exact.
 */
static int64_t entry_slice(struct l1 *l1)
{
    return l1_peek(&l1->max_entries) == L1_NO_LIMIT ? INT32_MAX : 0;
}

static int64_t byte_slice(struct l1 *l1)
{
    return (int64_t)base_min((uint64_t)l1_peek(&l1->max_bytes) / 256, MAX_BYTE_SLICE);
}

static int64_t take(_Atomic int64_t *spare, int64_t wanted)
{
    for (int64_t seen = l1_peek(spare); seen > 0;) {
        int64_t taken = seen < wanted ? seen : wanted;
        if (atomic_compare_exchange_weak(spare, &seen, seen - taken))
            return taken;
    }
    return 0;
}

void l1_lane_draw(struct l1_lane *lane, int64_t entries, int64_t bytes)
{
    struct l1 *l1 = lane->l1;
    entries += l1_peek(&lane->entries) - lane->entry_quota;
    bytes += l1_peek(&lane->bytes) - lane->byte_quota;
    if (entries > 0)
        lane->entry_quota += take(&l1->spare_entries, entries + entry_slice(l1));
    if (bytes > 0)
        lane->byte_quota += take(&l1->spare_bytes, bytes + byte_slice(l1));
}

static void give(_Atomic int64_t *spare, int64_t *quota, int64_t used, int64_t slice)
{
    if (*quota - used > 2 * slice) {
        *spare += *quota - used - slice;
        *quota = used + slice;
    }
}

void l1_lane_refund(struct l1_lane *lane, bool keep_some)
{
    struct l1 *l1 = lane->l1;
    give(&l1->spare_entries, &lane->entry_quota, l1_peek(&lane->entries), entry_slice(l1));
    give(&l1->spare_bytes, &lane->byte_quota, l1_peek(&lane->bytes),
         keep_some ? byte_slice(l1) : 0);
}

/* ---- Removing ---- */

static void append(struct l1_chain *chain, struct l1_chain more)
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

static void retire(struct l1_lane *lane, l1_ref ref)
{
    struct l1_node *node = l1_node(ref);
    int64_t charge = l1_charge(lane->l1, l1_node_sizes(node));
    node->prev = 0;
    l1_lane_count(lane, -1, -charge);
    append(&lane->fresh, (struct l1_chain){ref, ref, (uint64_t)charge});
}

void l1_lane_forget(struct l1_lane *lane, l1_ref ref)
{
    lane->l1->policy->remove(lane, ref);
    retire(lane, ref);
}

void l1_lane_remove(struct l1_lane *lane, l1_ref ref, uint64_t hash, enum l1_cause cause)
{
    l1_index_replace(&lane->l1->index, hash, ref, 0);
    l1_lane_forget(lane, ref);
    lane->evicted[cause]++;
}

void l1_lane_evict(struct l1_lane *lane, enum l1_cause cause, bool for_new_key)
{
    const struct l1_policy *policy = lane->l1->policy;
    l1_ref ref = policy->victim(lane);
    uint64_t hash = l1_node_hash(&lane->l1->index, l1_node(ref));
    if (for_new_key && policy->remember)
        policy->remember(lane, ref, hash);
    l1_lane_remove(lane, ref, hash, cause);
}

size_t l1_lane_shed(struct l1_lane *lane, size_t count, enum l1_cause cause)
{
    size_t evicted = 0;
    l1_take_lock(&lane->lock, L1_HELD);
    for (; evicted < count && l1_peek(&lane->entries); evicted++)
        l1_lane_evict(lane, cause, false);
    l1_lane_refund(lane, false);
    l1_unlock(&lane->lock);
    return evicted;
}

void l1_lane_succeed(struct l1_lane *lane, l1_ref old, l1_ref ref)
{
    struct l1_node *from = l1_node(old), *to = l1_node(ref);
    l1_link(from->prev == old ? ref : from->prev, ref, from->next == old ? ref : from->next);
    for (size_t i = 0; i < L1_QUEUES; i++)
        if (lane->queues[i].front == old)
            lane->queues[i].front = ref;
    l1_node_set_mark(to, l1_node_mark(from));
    l1_poke(&to->hits, l1_peek(&from->hits));
    if (lane->l1->policy->moved)
        lane->l1->policy->moved(lane, old, ref);
    retire(lane, old);
    l1_lane_count(lane, 1, l1_charge(lane->l1, l1_node_sizes(to)));
}

void l1_lane_clear(struct l1_lane *lane, enum l1_cause cause)
{
    for (size_t i = 0; i < L1_QUEUES; i++) {
        l1_ref front = lane->queues[i].front;
        if (front)
            append(&lane->fresh, (struct l1_chain){front, l1_node(front)->prev});
        lane->queues[i] = (struct l1_queue){0};
    }
    lane->fresh.bytes += (uint64_t)l1_peek(&lane->bytes);
    lane->cleared_bytes = lane->fresh.bytes + lane->waiting.bytes + lane->ripe.bytes;
    lane->evicted[cause] += (uint64_t)l1_peek(&lane->entries);
    l1_poke(&lane->entries, 0);
    l1_poke(&lane->bytes, 0);
    l1_lane_refund(lane, false);
    if (lane->l1->policy->reset)
        lane->l1->policy->reset(lane);
    memset(&lane->state, 0, sizeof lane->state);
    lane->turn_left = 0;
}

/* ---- Reusing ---- */

static void free_ripe(struct l1_lane *lane, uint64_t bytes)
{
    struct l1_chain *ripe = &lane->ripe;
    for (uint64_t freed = 0; ripe->first && freed < bytes;) {
        l1_ref ref = ripe->first;
        struct l1_node *node = l1_node(ref);
        uint64_t charge = (uint64_t)l1_charge(lane->l1, l1_node_sizes(node));
        ripe->first = ref == ripe->last ? 0 : node->next;
        ripe->bytes -= charge;
        freed += charge;
        lane->cleared_bytes -= base_min(lane->cleared_bytes, charge);
        if (node->shape == L1_BOXED)
            l1_body_release(l1_node_body(node));
        l1_heap_free(&lane->heap, ref);
    }
}

void l1_lane_reclaim(struct l1_lane *lane, uint64_t bytes)
{
    if (lane->waiting.first && l1_epoch_passed(lane->waiting_epoch)) {
        append(&lane->ripe, lane->waiting);
        lane->waiting = (struct l1_chain){0};
    }
    if (!lane->waiting.first && lane->fresh.first) {
        lane->waiting = lane->fresh;
        lane->fresh = (struct l1_chain){0};
        lane->waiting_epoch = l1_epoch_advance();
    }
    free_ripe(lane, bytes);
}

void l1_lane_destroy(struct l1_lane *lane)
{
    l1_lane_clear(lane, L1_KEEP);
    append(&lane->ripe, lane->waiting);
    append(&lane->ripe, lane->fresh);
    free_ripe(lane, UINT64_MAX);
    l1_array_free(lane, sizeof *lane);
}

static void relocate(struct l1_lane *lane, l1_ref old, size_t slot_size)
{
    struct l1_node *node = l1_node(old);
    l1_ref ref = l1_heap_alloc(&lane->heap, slot_size);
    assert(ref);
    struct l1_item item;
    struct l1_body *body = l1_node_body(node);
    l1_node_read(node, &item);
    if (body)
        body->holders++;
    l1_node_write(l1_node(ref), &item, body, lane->number);
    l1_index_replace(&lane->l1->index, l1_node_hash(&lane->l1->index, node), old, ref);
    l1_lane_succeed(lane, old, ref);
}

bool l1_lane_compact(struct l1_lane *lane)
{
    /* The nodes of a clear look live until they are freed. */
    struct l1_page *page = lane->cleared_bytes ? NULL : l1_heap_withdraw(&lane->heap);
    for (size_t i = 0; page && i < page->cut; i++) {
        l1_ref ref = page->first + (l1_ref)(i * page->slot_size / L1_UNIT);
        if (l1_node(ref)->prev)
            relocate(lane, ref, page->slot_size);
    }
    return page;
}
