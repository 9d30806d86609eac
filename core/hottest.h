/* The keys that a cache with warm_hottest would reload: noted from L1 now and then, since a flush
 * gives no warning, and kept in a file of the L2 directory for the next start. */
#pragma once

#include "base/buffer.h"
#include "core/handle.h"

/* These three are for one thread at a time: the cache's background warming, or tierce_close. */
void core_hottest_note(tierce_cache *cache);
void core_hottest_save(tierce_cache *cache);
void core_hottest_forget(tierce_cache *cache);

/* The same thread's key list, hottest first, from the file if it has noted none. */
tierce_key core_hottest_keys(tierce_cache *cache);

/* From any thread. Leaves the list empty if there is no sound file. */
void core_hottest_read_file(const tierce_cache *cache, struct base_buffer *keys);
void core_hottest_remove_file(const tierce_cache *cache);
