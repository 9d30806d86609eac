/* Reclaims what no get can return any more: entries that are void, or expired past any use. */
#pragma once

#include "base/set.h"
#include "core/view.h"

/* Call these once the tier holds an entry that is of no use from this time on. */
void core_expect_in_l1(tierce_cache *cache, uint64_t useless_ms);
void core_expect_in_l2(struct host_cache *shared, uint64_t useless_ms);

/* The keeper's part: a slice of each tier, if one is due. Returns how long it can then wait. */
uint64_t core_sweep(const struct core_view *view);

/* The whole of both tiers, now. Adds the ids of expired keys to *expired unless that is NULL. */
tierce_status core_sweep_all(const struct core_view *view, struct base_set *expired);

/* Gives the system the memory of what L1 has evicted. */
void core_release_memory(tierce_cache *cache);
