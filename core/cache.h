/* A cache's life within its handle. */
#pragma once

#include "core/handle.h"

/* Takes the configuration's memory, leaving it zeroed, unless it fails. */
tierce_status core_cache_create(tierce *t, struct base_cache_config *config, tierce_cache **out);

/* Gives it what belongs to one process, forgetting any that was a parent's. */
tierce_status core_cache_start(tierce_cache *cache);

/* In a forked child: keeps the parent's L1 from being used. */
void core_cache_abandon(tierce_cache *cache);

bool core_cache_is_busy(const tierce_cache *cache);
void core_cache_free(tierce_cache *cache);
