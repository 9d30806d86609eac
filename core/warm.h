/* When a cache is warmed, and on which thread. */
#pragma once

#include "core/view.h"

/* With no lock held: as a cache is opened or added, and as it gets its first origin. */
void core_warm_opened(tierce_cache *cache);
void core_warm_from_origin(tierce_cache *cache);

/* The keeper's part: hands what is due to a warming thread. Returns how long it can then wait. */
uint64_t core_warm_when_due(const struct core_view *view);

/* In a forked child, which has none of its parent's threads. */
void core_warm_after_fork(tierce_cache *cache);

/* Once no warming can be running, while the handle still has its seat. */
void core_warm_closing(tierce_cache *cache);
void core_warm_free(tierce_cache *cache);
