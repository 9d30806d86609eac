/* The caches under test, and the mapping, clock, dice and notes that a run's processes share. */
#include "tests/torture/world.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "tests/support/support.h"

enum {
    NOTES_SHOWN_BYTES = 4000
};

const struct cache_plan cache_plans[CACHES] = {
    {"plain", "\"warm_from_l2\": true", 4096, .lasting = true},
    {"narrow", "\"policy\": \"lru\", \"max_entries\": 8", 32, .lasting = true},
    {"private", "\"policy\": \"arc\", \"l2\": false, \"warm_keys\": [\"k1\", \"k2\"]", 256,
     .lasting = true},
    {"stale",
     "\"policy\": \"lfu\", \"ttl\": \"700ms\", \"not_found_ttl\": \"500ms\", "
     "\"stale_while_revalidate\": \"1s\", \"stale_if_error\": \"1m\"",
     64, .serves_stale = true},
    {"ahead",
     "\"policy\": \"fifo\", \"ttl\": \"2s\", \"l1_ttl\": \"300ms\", \"jitter\": \"500ms\", "
     "\"refresh_after\": \"800ms\", \"early_refresh\": true, \"warm_hottest\": 8, "
     "\"warm_in_background\": true, \"warm_interval\": \"1s\"",
     64},
    {"idle",
     "\"policy\": \"random\", \"max_entries\": 48, \"idle_ttl\": \"500ms\", \"max_loads\": 4, "
     "\"audit_one_in\": 1000",
     32},
    {"local",
     "\"scope\": \"host\", \"l2_policy\": \"fifo\", \"not_found_ttl\": \"1s\", "
     "\"stale_if_error\": \"1m\"",
     512, .local = true, .lasting = true, .serves_stale = true},
};

tierce_key subject_names[EVERYTHING];
struct world *world;
_Thread_local struct post *own_post;
struct place *own_place;
unsigned own_host = OUTSIDE;

static _Thread_local uint64_t dice;

void world_create(uint64_t seed, bool verbose)
{
    static char names[EVERYTHING][8];
    for (unsigned i = 0; i < EVERYTHING; i++) {
        int size = i < KEYS ? sprintf(names[i], "k%u", i) : sprintf(names[i], "t%u", i - FIRST_TAG);
        subject_names[i] = (tierce_key){names[i], (size_t)size};
    }
    world = support_shared(sizeof *world);
    world->seed = seed;
    world->began_ms = base_real_ms() - STALENESS_MS; /* so that a time of zero is long past */
    world->director = getpid();
    world->version = 1;
    world->notes_fd = STDERR_FILENO;
    if (!verbose)
        world->notes_fd = open(support_directory(), O_TMPFILE | O_RDWR | O_APPEND, 0600);
    ck_assert_int_ge(world->notes_fd, 0);
    own_place = &world->outside;
}

uint32_t world_ms(void)
{
    return (uint32_t)(base_real_ms() - world->began_ms);
}

void world_seed_thread(void)
{
    uint64_t birth = world->births++;
    dice = base_hash(&birth, sizeof birth, world->seed) | 1;
}

unsigned draw(unsigned bound)
{
    if (!dice)
        world_seed_thread();
    dice = dice * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)((dice >> 32) * bound >> 32);
}

uint64_t world_total(enum tally what)
{
    uint64_t total = world->outside.posts->tallies[what];
    for (unsigned host = 0; host < HOSTS; host++)
        for (unsigned i = 0; i < PROCESSES * THREADS; i++)
            total += world->hosts[host].places[i / THREADS].posts[i % THREADS].tallies[what];
    return total;
}

void world_note(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(world->notes_fd, "%7u ms  %s\n", world_ms(), text);
}

static void show_notes(void)
{
    char text[NOTES_SHOWN_BYTES + 1] = "";
    if (world->notes_fd == STDERR_FILENO)
        return;
    off_t start = lseek(world->notes_fd, 0, SEEK_END) - NOTES_SHOWN_BYTES;
    if (pread(world->notes_fd, text, NOTES_SHOWN_BYTES, start > 0 ? start : 0) > 0)
        fprintf(stderr, "The last faults and log lines:\n%s",
                start > 0 ? strchr(text, '\n') + 1 : text);
}

void world_fail(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* Printed before the director hears of it, since it then kills every process. */
    if (!world->failed)
        dprintf(STDERR_FILENO, "FAILED at %u ms, in process %d: %s\n", world_ms(), getpid(), text);
    world->failed = true;
    if (getpid() == world->director)
        show_notes();
    _exit(EXIT_FAILURE);
}
