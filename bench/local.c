/* The in-process rows: hits, get-else-load and memory, for whichever cache is linked in.
 *
 *   name= capacity=  for local_open
 *   requests=FILE
 *   keys=FILE        all stored beforehand, so that a miss is fatal; empty for a mix */
#include "bench/local.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/util.h"

enum {
    MAX_THREADS = 2
};

static void *cache;
static struct workload requests;
static size_t next_block;
static bool all_hit;
static char *scratch[MAX_THREADS];

/* The threads of a round take alternate blocks. */
struct runner {
    _Alignas(2 * BASE_CACHE_LINE) pthread_t thread;
    local_play_fn *play;
    unsigned index, threads;
    size_t block, gets, misses;
    uint64_t duration_ns;
};

static void *run(void *arg)
{
    struct runner *self = arg;
    player_pin(self->index);
    uint64_t start_ns = player_now_ns();
    do {
        const struct block *block = &requests.blocks[self->block % requests.count];
        self->misses += self->play(cache, block, scratch[self->index]);
        self->gets += block->count;
        self->block += self->threads;
    } while (player_now_ns() - start_ns < self->duration_ns);
    return NULL;
}

/* Returns the number of gets, and adds to *misses. */
static size_t run_threads(local_play_fn *play, unsigned threads, uint64_t duration_ns,
                          size_t *misses)
{
    struct runner runners[MAX_THREADS];
    for (unsigned i = 0; i < threads; i++) {
        runners[i] = (struct runner){.play = play,
                                     .index = i,
                                     .threads = threads,
                                     .block = next_block + i,
                                     .duration_ns = duration_ns};
        player_require(pthread_create(&runners[i].thread, NULL, run, &runners[i]) == 0);
    }
    size_t gets = 0;
    for (unsigned i = 0; i < threads; i++) {
        pthread_join(runners[i].thread, NULL);
        gets += runners[i].gets;
        *misses += runners[i].misses;
        next_block = base_max(next_block, runners[i].block);
    }
    return gets;
}

void local_time(local_play_fn *play, unsigned threads)
{
    uint64_t start_ns = player_now_ns();
    size_t misses = 0, gets = run_threads(play, threads, player_round_ns(), &misses);
    player_figure("rate", (double)gets * 1e9 / (double)(player_now_ns() - start_ns));
    player_figure("hits", 1 - (double)misses / (double)gets);
    if (all_hit && misses)
        player_fail("%zu of %zu gets missed, where all should hit", misses, gets);
}

static void one_thread(void)
{
    local_time(local_play, 1);
}

static void two_threads(void)
{
    local_time(local_play, 2);
}

/* Stores every key, and reports the memory that an entry takes beyond its key and value. */
static void fill(struct workload keys, double empty_bytes)
{
    size_t entries = 0, payload = 0;
    for (const struct block *block = keys.blocks; block < keys.blocks + keys.count; block++) {
        local_play(cache, block, scratch[0]);
        const struct request *request = request_first(block);
        for (size_t i = 0; i < block->count; i++, request = request_next(request))
            payload += request_key_size(request) + request_value_size(request);
        entries += block->count;
    }
    player_figure("overhead",
                  (player_resident_bytes() - empty_bytes - (double)payload) / (double)entries);
}

/* Plays until the cache is full and has settled, to its policy and to having two threads. */
static void settle(size_t capacity)
{
    for (size_t gets = 0, misses = 0; gets < base_max(6 * capacity, 500000);)
        gets += run_threads(local_play, MAX_THREADS, 20000000, &misses);
}

int main(int argc, char **argv)
{
    (void)argc;
    player_start(argv);
    for (size_t i = 0; i < MAX_THREADS; i++) {
        scratch[i] = aligned_alloc(4096, WORKLOAD_MAX_VALUE_SIZE);
        player_require(scratch[i]);
        memset(scratch[i], 'v', WORKLOAD_MAX_VALUE_SIZE);
    }
    requests = workload_map("requests");
    all_hit = *player_option("keys");
    struct workload keys = all_hit ? workload_map("keys") : (struct workload){0};

    double empty_bytes = player_resident_bytes();
    size_t capacity = player_number("capacity");
    cache = local_open(player_option("name"), capacity);
    if (all_hit)
        fill(keys, empty_bytes);
    else
        settle(capacity);

    player_offer("one", one_thread);
    player_offer("two", two_threads);
    return player_serve();
}
