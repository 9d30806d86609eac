/* A page is in its size's ring unless it is full or withdrawn. Under the lane's lock. */
#include "l1/heap.h"

#include "base/util.h"

enum {
    PAGES_COMPARED = 8,
    TOLERATED_HOLES = 16 /* one part in this many */
};

static struct l1_page **ring_of(struct l1_heap *heap, size_t slot_size)
{
    return &heap->rings[slot_size / L1_UNIT];
}

static size_t room_in(const struct l1_page *page)
{
    return (size_t)(page->slots - page->used) * page->slot_size;
}

static void join_ring(struct l1_heap *heap, struct l1_page *page)
{
    struct l1_page **ring = ring_of(heap, page->slot_size);
    page->next = *ring ? *ring : page;
    page->prev = *ring ? (*ring)->prev : page;
    page->prev->next = page->next->prev = page;
    *ring = page;
    heap->free_bytes += room_in(page);
}

static void leave_ring(struct l1_heap *heap, struct l1_page *page)
{
    struct l1_page **ring = ring_of(heap, page->slot_size);
    if (*ring == page)
        *ring = page->next == page ? NULL : page->next;
    page->prev->next = page->next;
    page->next->prev = page->prev;
    page->prev = page->next = NULL;
    heap->free_bytes -= room_in(page);
}

l1_ref l1_heap_alloc(struct l1_heap *heap, size_t slot_size)
{
    struct l1_page *page = *ring_of(heap, slot_size);
    if (!page) {
        page = l1_arena_take();
        if (!page)
            return 0;
        page->slot_size = (uint16_t)slot_size;
        page->slots = (uint16_t)(L1_PAGE_SIZE / slot_size);
        join_ring(heap, page);
    }
    l1_ref ref = page->free;
    if (ref)
        page->free = l1_node(ref)->next;
    else
        ref = page->first + (l1_ref)(page->cut++ * slot_size / L1_UNIT);
    heap->used_bytes += slot_size;
    heap->free_bytes -= slot_size;
    if (++page->used == page->slots)
        leave_ring(heap, page);
    return ref;
}

void l1_heap_free(struct l1_heap *heap, l1_ref ref)
{
    struct l1_page *page = l1_page_of(ref);
    if (page->used == page->slots)
        join_ring(heap, page);
    l1_node(ref)->prev = 0;
    l1_node(ref)->next = page->free;
    page->free = ref;
    page->used--;
    heap->used_bytes -= page->slot_size;
    if (page->next)
        heap->free_bytes += page->slot_size;
    if (page->used)
        return;
    if (page->next)
        leave_ring(heap, page);
    l1_arena_give(page);
}

/* The sparsest of the pages that have been longest in a ring, if the others can take its nodes. */
static struct l1_page *sparse_page(struct l1_page *ring)
{
    struct l1_page *sparsest = ring->prev, *page = ring;
    size_t room = 0;
    for (unsigned seen = 0; seen < PAGES_COMPARED || room < ring->slots; seen++) {
        page = page->prev;
        room += page->slots - page->used;
        if (page->used < sparsest->used)
            sparsest = page;
        if (page == ring)
            break;
    }
    return room >= ring->slots ? sparsest : NULL;
}

struct l1_page *l1_heap_withdraw(struct l1_heap *heap)
{
    heap->stuck_bytes = base_min(heap->stuck_bytes, heap->free_bytes);
    if (heap->free_bytes < heap->used_bytes / TOLERATED_HOLES + 16 * (size_t)L1_PAGE_SIZE ||
        heap->free_bytes < heap->stuck_bytes + 4 * (size_t)L1_PAGE_SIZE)
        return NULL;
    for (size_t i = 0; i < BASE_COUNT(heap->rings); i++) {
        struct l1_page *ring = heap->rings[heap->next_size++ % BASE_COUNT(heap->rings)];
        struct l1_page *page = ring ? sparse_page(ring) : NULL;
        /* Moving a nearly full page gains nothing; its holes are reused soon enough. */
        if (page && room_in(page) >= L1_PAGE_SIZE / TOLERATED_HOLES / 2) {
            leave_ring(heap, page);
            return page;
        }
    }
    heap->stuck_bytes = heap->free_bytes;
    return NULL;
}
