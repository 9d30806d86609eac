/* Lanes, and the life of their nodes from removal to reuse. lane.h has the locking rules. */
#include "l1/lane.h"

#include "l1/quota.h"

bool l1_lane_add(struct l1 *l1)
{
    struct l1_lane *lane = l1_array_new(sizeof *lane);
    if (!lane)
        return false;
    atomic_init(&lane->lock, BASE_HELD);
    lane->l1 = l1;
    lane->number = (uint8_t)l1->lane_count;
    l1->lanes[lane->number] = lane;
    l1->lane_count++;
    return true;
}

void l1_lock_all(struct l1 *l1)
{
    for (unsigned i = 0; i < l1->lane_count; i++)
        base_take_lock(&l1->lanes[i]->lock, BASE_HELD);
}

void l1_unlock_all(struct l1 *l1)
{
    for (unsigned i = l1->lane_count; i-- > 0;)
        base_unlock(&l1->lanes[i]->lock);
}

uint64_t l1_count_entries(struct l1 *l1)
{
    int64_t entries = 0;
    for (unsigned i = 0; i < l1->lane_count; i++)
        entries += base_peek(&l1->lanes[i]->entries);
    return (uint64_t)entries;
}

struct l1_lane *l1_fullest_lane(struct l1 *l1)
{
    struct l1_lane *fullest = l1->lanes[0];
    for (unsigned i = 1; i < l1->lane_count; i++)
        if (base_peek(&l1->lanes[i]->entries) > base_peek(&fullest->entries))
            fullest = l1->lanes[i];
    return fullest;
}

/* ---- Removing ---- */

void l1_lane_forget(struct l1_lane *lane, l1_ref ref)
{
    lane->l1->policy->remove(lane, ref);
    l1_lane_retire(lane, ref);
}

void l1_lane_remove(struct l1_lane *lane, l1_ref ref, uint64_t hash, enum l1_cause cause)
{
    lane->l1->policy->remove(lane, ref);
    l1_lane_drop(lane, ref, hash, cause);
}

static void evict(struct l1_lane *lane, enum l1_cause cause)
{
    l1_ref ref = lane->l1->policy->victim(lane);
    l1_lane_remove(lane, ref, l1_node_hash(&lane->l1->index, l1_node(ref)), cause);
}

void l1_lane_make_room(struct l1_lane *lane, int64_t charge)
{
    while (!l1_lane_has_room(lane, 1, charge))
        evict(lane, L1_SIZE);
}

size_t l1_lane_shed(struct l1_lane *lane, size_t count, enum l1_cause cause)
{
    size_t evicted = 0;
    base_take_lock(&lane->lock, BASE_HELD);
    for (; evicted < count && base_peek(&lane->entries); evicted++)
        evict(lane, cause);
    l1_lane_refund(lane, false);
    base_unlock(&lane->lock);
    return evicted;
}

void l1_borrow(struct l1 *l1, int64_t entries, int64_t bytes, enum l1_cause cause)
{
    l1->spare_entries -= entries;
    l1->spare_bytes -= bytes;
    uint64_t since_ns = 0;
    for (size_t evicted = 0; l1->spare_entries < 0 || l1->spare_bytes < 0;) {
        base_give_way(&since_ns);
        if (!evicted) /* Unused quota goes first. */
            for (unsigned i = 0; i < l1->lane_count; i++)
                l1_lane_shed(l1->lanes[i], 0, cause);
        bool owing = l1->spare_entries < 0 || l1->spare_bytes < 0;
        evicted = owing ? l1_lane_shed(l1_fullest_lane(l1), 1, cause) : 0;
    }
}

void l1_lane_succeed(struct l1_lane *lane, l1_ref old, l1_ref ref)
{
    struct l1_node *from = l1_node(old), *to = l1_node(ref);
    l1_link(from->prev == old ? ref : from->prev, ref, from->next == old ? ref : from->next);
    for (size_t i = 0; i < L1_QUEUES; i++)
        if (lane->queues[i].front == old)
            lane->queues[i].front = ref;
    l1_node_set_mark(to, l1_node_mark(from));
    base_poke(&to->hits, base_peek(&from->hits));
    if (lane->l1->policy->moved)
        lane->l1->policy->moved(lane, old, ref);
    l1_lane_retire(lane, old);
    l1_lane_count(lane, 1, l1_charge(lane->l1, l1_node_sizes(to)));
}

void l1_lane_clear(struct l1_lane *lane, enum l1_cause cause)
{
    for (size_t i = 0; i < L1_QUEUES; i++) {
        l1_ref front = lane->queues[i].front;
        if (front)
            l1_chain_append(&lane->fresh, (struct l1_chain){front, l1_node(front)->prev});
        lane->queues[i] = (struct l1_queue){0};
    }
    lane->fresh.bytes += (uint64_t)base_peek(&lane->bytes);
    lane->cleared_bytes = lane->fresh.bytes + lane->waiting.bytes + lane->ripe.bytes;
    lane->evicted[cause] += (uint64_t)base_peek(&lane->entries);
    base_poke(&lane->entries, 0);
    base_poke(&lane->bytes, 0);
    l1_lane_refund(lane, false);
    if (lane->l1->policy->reset)
        lane->l1->policy->reset(lane);
    memset(&lane->state, 0, sizeof lane->state);
    lane->turn_left = 0;
}

/* ---- Reusing ---- */

/* Takes the first ripe node, which is then just a slot. */
static inline l1_ref take_ripe(struct l1_lane *lane)
{
    struct l1_chain *ripe = &lane->ripe;
    l1_ref ref = ripe->first;
    struct l1_node *node = l1_node(ref);
    uint64_t charge = (uint64_t)l1_charge(lane->l1, l1_node_sizes(node));
    ripe->first = ref == ripe->last ? 0 : node->next;
    ripe->bytes -= charge;
    lane->cleared_bytes -= base_min(lane->cleared_bytes, charge);
    if (ripe->first)
        base_prefetch_to_write(l1_node(ripe->first), L1_USUAL_LINES);
    if (node->shape == L1_BOXED) {
        l1_body_release(l1_node_body(node));
        lane->freed_body_in_turn = true;
    }
    return ref;
}

l1_ref l1_lane_alloc(struct l1_lane *lane, size_t slot_size)
{
    if (lane->ripe.first) {
        l1_ref ref = take_ripe(lane);
        if (l1_heap_can_reuse(ref, slot_size))
            return ref;
        l1_heap_free(&lane->heap, ref);
    }
    return l1_heap_alloc(&lane->heap, slot_size);
}

void l1_lane_free(struct l1_lane *lane, uint64_t most_bytes, uint64_t keep_bytes)
{
    keep_bytes = base_max(keep_bytes, lane->ripe.bytes - base_min(lane->ripe.bytes, most_bytes));
    while (lane->ripe.bytes > keep_bytes)
        l1_heap_free(&lane->heap, take_ripe(lane));
}

uint64_t l1_lane_seal(struct l1_lane *lane)
{
    l1_chain_append(&lane->waiting, lane->fresh);
    lane->fresh = (struct l1_chain){0};
    return lane->waiting_epoch = l1_epoch_advance();
}

void l1_lane_ripen(struct l1_lane *lane)
{
    if (lane->waiting.first && l1_epoch_passed(lane->waiting_epoch)) {
        l1_chain_append(&lane->ripe, lane->waiting);
        lane->waiting = (struct l1_chain){0};
    }
    if (!lane->waiting.first && lane->fresh.first)
        l1_lane_seal(lane);
}

void l1_lane_destroy(struct l1_lane *lane)
{
    l1_lane_clear(lane, L1_KEEP);
    l1_chain_append(&lane->ripe, lane->waiting);
    l1_chain_append(&lane->ripe, lane->fresh);
    l1_lane_free(lane, UINT64_MAX, 0);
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
