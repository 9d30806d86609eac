/* Pages are taken from the lowest chunk that has one, so that the high chunks drain. `lock` guards
 * everything here; a chunk's two table entries are stable while any of its pages is taken. */
#include "l1/arena.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/lock.h"
#include "base/util.h"

enum {
    MAPPED_ARRAY_SIZE = 64 << 10,
    CHUNK_SPAN = L1_CHUNK_SIZE + L1_READABLE_PAST
};

enum page_state {
    CLEAN, /* free, and never touched or given back to the system */
    IDLE,  /* free, but resident */
    TAKEN
};

struct chunk {
    struct l1_page pages[L1_CHUNK_PAGES];
    uint8_t states[L1_CHUNK_PAGES];
    unsigned taken, idle;
    bool huge;
};

uintptr_t l1_chunk_bias[L1_MAX_CHUNKS];
struct l1_page *l1_chunk_pages[L1_MAX_CHUNKS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t first_chunk = 1; /* Chunk 0 would hold reference 0. A forked child starts higher. */
static size_t open_chunk = 1;  /* none below it has a free page */
static size_t end_chunk = 1;
static _Atomic size_t idle_pages;

static struct chunk *chunk_at(size_t index)
{
    return (struct chunk *)l1_chunk_pages[index];
}

static char *memory_at(size_t index)
{
    return l1_address((l1_ref)(index * L1_CHUNK_UNITS));
}

/* Aligned for huge pages, and left out of a forked child, which would abandon it. `size` is a
 * multiple of the system's page size. */
static char *map_aligned(size_t size)
{
    char *start = mmap(NULL, size + L1_CHUNK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t lead = base_round_up((uintptr_t)start, L1_CHUNK_SIZE) - (uintptr_t)start;
    if (lead)
        munmap(start, lead);
    munmap(start + lead + size, L1_CHUNK_SIZE - lead);
    madvise(start + lead, size, MADV_DONTFORK);
    return start + lead;
}

/* Not the first, so that a process with few entries stays small. To make it huge once it is full
 * would stop its readers for a millisecond or two. */
static bool may_be_huge(size_t index)
{
    return index > first_chunk;
}

static void set_huge(size_t index, bool huge)
{
    chunk_at(index)->huge = huge;
    madvise(memory_at(index), CHUNK_SPAN, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

static bool add_chunk(size_t index)
{
    struct chunk *chunk = calloc(1, sizeof *chunk);
    char *memory = chunk ? map_aligned(CHUNK_SPAN) : NULL;
    if (!memory) {
        free(chunk);
        return false;
    }
    l1_chunk_bias[index] = (uintptr_t)memory - index * L1_CHUNK_SIZE;
    l1_chunk_pages[index] = chunk->pages;
    end_chunk = base_max(end_chunk, index + 1);
    set_huge(index, may_be_huge(index));
    return true;
}

static struct l1_page *take_from(size_t index)
{
    struct chunk *chunk = chunk_at(index);
    uint8_t *state = memchr(chunk->states, chunk->idle ? IDLE : CLEAN, L1_CHUNK_PAGES);
    if (*state == IDLE) {
        chunk->idle--;
        idle_pages--;
    }
    *state = TAKEN;
    if (++chunk->taken == L1_CHUNK_PAGES && !chunk->huge && may_be_huge(index))
        set_huge(index, true);

    size_t page = (size_t)(state - chunk->states);
    chunk->pages[page] =
        (struct l1_page){.first = (l1_ref)(index * L1_CHUNK_UNITS + page * L1_PAGE_UNITS)};
    return &chunk->pages[page];
}

struct l1_page *l1_arena_take(void)
{
    struct l1_page *page = NULL;
    pthread_mutex_lock(&lock);
    while (open_chunk < end_chunk && chunk_at(open_chunk) &&
           chunk_at(open_chunk)->taken == L1_CHUNK_PAGES)
        open_chunk++;
    if (open_chunk < L1_MAX_CHUNKS && (chunk_at(open_chunk) || add_chunk(open_chunk)))
        page = take_from(open_chunk);
    pthread_mutex_unlock(&lock);
    return page;
}

void l1_arena_give(struct l1_page *page)
{
    size_t index = page->first / L1_CHUNK_UNITS;
    pthread_mutex_lock(&lock);
    struct chunk *chunk = chunk_at(index);
    chunk->states[page - chunk->pages] = IDLE;
    chunk->taken--;
    chunk->idle++;
    idle_pages++;
    open_chunk = base_min(open_chunk, index);
    pthread_mutex_unlock(&lock);
}

static void purge_chunk(size_t index)
{
    struct chunk *chunk = chunk_at(index);
    idle_pages -= chunk->idle;
    chunk->idle = 0;
    if (!chunk->taken) {
        munmap(memory_at(index), CHUNK_SPAN);
        l1_chunk_pages[index] = NULL;
        free(chunk);
        return;
    }
    if (chunk->huge)
        set_huge(index, false); /* or the kernel would fill the holes again */
    for (size_t page = 0; page < L1_CHUNK_PAGES; page++) {
        size_t start = page;
        while (page < L1_CHUNK_PAGES && chunk->states[page] != TAKEN)
            chunk->states[page++] = CLEAN;
        if (page > start)
            madvise(memory_at(index) + start * L1_PAGE_SIZE, (page - start) * L1_PAGE_SIZE,
                    MADV_DONTNEED);
    }
}

bool l1_arena_purge(size_t keep_bytes)
{
    if (base_peek(&idle_pages) * L1_PAGE_SIZE <= keep_bytes)
        return false;
    pthread_mutex_lock(&lock);
    for (size_t index = end_chunk; index-- > first_chunk;) {
        if (chunk_at(index) && chunk_at(index)->idle) {
            purge_chunk(index);
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return true;
}

void *l1_array_new(size_t size)
{
    if (size >= MAPPED_ARRAY_SIZE) {
        size = base_round_up(size, MAPPED_ARRAY_SIZE);
        char *array = map_aligned(size);
        if (array)
            madvise(array, size, MADV_HUGEPAGE);
        return array;
    }
    /* The byte before the array says how far it is from the start of its block. */
    uint8_t *block = calloc(1, size + BASE_CACHE_LINE);
    if (!block)
        return NULL;
    uint8_t lead = BASE_CACHE_LINE - (uintptr_t)block % BASE_CACHE_LINE;
    block[lead - 1] = lead;
    return block + lead;
}

void l1_array_free(void *array, size_t size)
{
    uint8_t *bytes = array;
    if (array && size >= MAPPED_ARRAY_SIZE)
        munmap(array, base_round_up(size, MAPPED_ARRAY_SIZE));
    else if (array)
        free(bytes - bytes[-1]);
}

void l1_arena_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    /* One more, in case another thread was adding a chunk. */
    end_chunk = base_min(end_chunk + 1, L1_MAX_CHUNKS);
    first_chunk = open_chunk = end_chunk;
    idle_pages = 0;
}
