/* Gives L1's memory back when the cgroup or the machine runs short. Only the keeper acts on it. */
#pragma once

#include "base/clock.h"
#include "core/handle.h"

/* The keeper's. Starts as {0}. */
struct core_watch {
    uint64_t due_ms;
    unsigned priorities_emptied; /* from the lowest, in this spell of critical pressure */
};

/* Reads the memory in use, if that is due, and fits each cache to it. */
void core_watch_memory(tierce *t, struct core_watch *watch);

/* Half-way from `from_ms` to a deadline, if there is one. */
static inline uint64_t core_halfway_ms(uint64_t from_ms, uint64_t deadline_ms)
{
    return deadline_ms >= BASE_NEVER || deadline_ms <= from_ms
               ? deadline_ms
               : deadline_ms - (deadline_ms - from_ms) / 2;
}

/* When L1 is to let go of an entry that could stay until `deadline_ms`. */
static inline uint64_t core_pressed_ms(const tierce_cache *cache, uint64_t now_ms,
                                       uint64_t deadline_ms)
{
    return atomic_load_explicit(&cache->pressure, memory_order_relaxed)
               ? core_halfway_ms(now_ms, deadline_ms)
               : deadline_ms;
}
