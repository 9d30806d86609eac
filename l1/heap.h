/* One lane's slots for nodes, each page cut into slots of one size. Under the lane's lock. */
#pragma once

#include "l1/node.h"

/* Starts as {0}, and holds no page once every slot is freed. */
struct l1_heap {
    size_t used_bytes, free_bytes; /* of slots; free ones count only in the rings */
    size_t stuck_bytes;            /* free ones that the last search found no way to recover */
    unsigned next_size;            /* where the search for a sparse page goes on */
    struct l1_page *rings[L1_MAX_NODE_SIZE / L1_UNIT + 1]; /* pages with room, by slot size */
};

/* Zero for lack of memory. */
l1_ref l1_heap_alloc(struct l1_heap *heap, size_t slot_size);
void l1_heap_free(struct l1_heap *heap, l1_ref ref);

/* Whether freeing this slot and allocating one of that size would change nothing. */
static inline bool l1_heap_can_reuse(l1_ref ref, size_t slot_size)
{
    const struct l1_page *page = l1_page_of(ref);
    return page->slot_size == slot_size && page->used == page->slots;
}

/* If too much of the heap is holes, withdraws a sparse page, whose nodes the caller should move.
 * The others of its size have room for them. Else NULL. */
struct l1_page *l1_heap_withdraw(struct l1_heap *heap);
