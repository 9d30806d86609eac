/* The figures of a host's caches, summed over its processes. Totals keep what dead processes added;
 * gauges count the living alone. None of it takes a lock. */
#pragma once

#include "host/control.h"

struct host_gauges {
    uint64_t processes;
    uint64_t entries, bytes;
    uint64_t pressure; /* the highest */
};

/* Adds to the cache's totals what `counts` have gained on `added`, and raises those to match. */
void host_add_totals(struct host *host, unsigned cache, const uint64_t *counts,
                     _Atomic uint64_t *added, unsigned count);

/* This member's share. It is left out if the table has no room. */
void host_set_gauges(struct host *host, unsigned cache, uint64_t entries, uint64_t bytes,
                     unsigned pressure);

/* By cache number. Adds to what is there. */
void host_sum_gauges(struct host *host, struct host_gauges sums[BASE_MAX_CACHES + 1]);
