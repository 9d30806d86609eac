/* Gathers the figures of a cache and of its host. Nothing here is on the path of a get. */
#pragma once

#include "core/view.h"

struct core_figures {
    uint64_t counts[BASE_COUNTER_COUNT];
    uint64_t entries, bytes;
};

/* This process's. Takes L1's locks for a moment. */
void core_read_figures(tierce_cache *cache, struct core_figures *figures);

/* Each fills in its part of *stats. */
void core_cache_stats(const struct core_figures *figures, tierce_stats *stats);
void core_host_stats(struct core_seat *seat, tierce_stats *stats);

/* Brings this process's part of the host's totals and gauges up to date. */
void core_share_figures(struct core_seat *seat);
