/* The memory behind every cache of the process: pages of 16 KiB, cut from chunks of 2 MiB that the
 * kernel can back with one huge page. A 32-bit reference names any 8-byte unit of up to 32 GiB,
 * with no address space reserved ahead. One mutex, taken last. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zero is no reference. */
typedef uint32_t l1_ref;

enum {
    L1_UNIT = 8,
    L1_PAGE_SIZE = 16 << 10,
    L1_CHUNK_SIZE = 2 << 20,
    L1_PAGE_UNITS = L1_PAGE_SIZE / L1_UNIT,
    L1_CHUNK_UNITS = L1_CHUNK_SIZE / L1_UNIT,
    L1_CHUNK_PAGES = L1_CHUNK_SIZE / L1_PAGE_SIZE,
    L1_READABLE_PAST = 64 << 10, /* the end of any page; whole pages of every system */
    L1_MAX_CHUNKS = (UINT64_C(1) << 32) / L1_CHUNK_UNITS
};

/* Describes a page. All but `first` is for the heap that took it. */
struct l1_page {
    l1_ref first;
    l1_ref free;   /* a chain of freed slots */
    uint16_t used; /* slots in use */
    uint16_t cut;  /* slots ever used; the rest of the page is untouched */
    uint16_t slots, slot_size;
    struct l1_page *prev, *next; /* NULL unless it is in its heap's ring of pages with room */
};

/* Each chunk's address, less that of its first unit if all chunks lay end to end. */
extern uintptr_t l1_chunk_bias[L1_MAX_CHUNKS] __attribute__((visibility("hidden")));
extern struct l1_page *l1_chunk_pages[L1_MAX_CHUNKS] __attribute__((visibility("hidden")));

static inline void *l1_address(l1_ref ref)
{
    return (void *)(l1_chunk_bias[ref / L1_CHUNK_UNITS] + (uintptr_t)ref * L1_UNIT);
}

static inline struct l1_page *l1_page_of(l1_ref ref)
{
    return &l1_chunk_pages[ref / L1_CHUNK_UNITS][ref % L1_CHUNK_UNITS / L1_PAGE_UNITS];
}

/* NULL for lack of memory. */
struct l1_page *l1_arena_take(void);
void l1_arena_give(struct l1_page *page);

/* Returns one chunk's free pages to the system, unless no more than `keep_bytes` are idle. */
bool l1_arena_purge(size_t keep_bytes);

/* Zeroed memory for a large array, aligned to a cache line, or NULL. */
void *l1_array_new(size_t size);
void l1_array_free(void *array, size_t size);

void l1_arena_after_fork(void);
