/* Brings keys into L1 that nobody has asked for yet. It goes the way of a get, so the promises
 * hold, but is not a read: it counts no hit or miss, and renews no idle TTL. Each of these ends
 * early when the handle closes. */
#pragma once

#include "core/handle.h"

/* From L2 or the origin, taking no entry older than `born_since_ms`. Failures go to the log. */
void core_fetch(tierce_cache *cache, tierce_key key_list, uint64_t born_since_ms);

/* From L2 alone, what it values most first, until L1 is full. */
void core_fetch_best_of_l2(tierce_cache *cache);
