/* What an in-process cache supplies to local.c. Its loop is its own, compiled by its own compiler,
 * so that no contestant pays for a foreign call on each get. */
#pragma once

#include <string.h>

#include "bench/player.h"
#include "bench/workload.h"

void *local_open(const char *name, size_t capacity);

/* For each request: copies the value out and checks it, or else stores one. Returns the number of
 * misses. `scratch` is the thread's own, and fits any value. */
typedef size_t local_play_fn(void *cache, const struct block *block, char *scratch);
local_play_fn local_play;

/* Times `play` for one round, for a contestant that offers rounds of its own. */
void local_time(local_play_fn *play, unsigned threads);

static inline void local_check(const struct request *request, const char *value, size_t size)
{
    if (size != request_value_size(request) || memcmp(value, &request->id, sizeof request->id) != 0)
        player_fail("a wrong value for key %u", request->id);
}
