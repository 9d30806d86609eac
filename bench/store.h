/* What a cache that a host's processes share supplies to shared.c and workers.c. A process has one,
 * and uses it from one thread. Every value has a TTL. */
#pragma once

#include "bench/player.h"
#include "bench/workload.h"

/* Values are WORKLOAD_VALUE_SIZE bytes. */
struct store_value {
    uint32_t id, version;
    char filler[WORKLOAD_VALUE_SIZE - 8];
};

typedef struct store_value store_load_fn(uint32_t id);

void store_open(store_load_fn *load);

/* The cached value, or else the loaded one, which is then cached. */
struct store_value store_get(const struct request *request);
void store_put(const struct request *request, const struct store_value *value);
void store_invalidate(const struct request *request);

/* Lets the work that the changes so far have put off be done, and returns what it took. */
uint64_t store_deferred_ns(void);
