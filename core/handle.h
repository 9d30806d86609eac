/* The handle and its caches, as the files of core/ see them.
 *
 * Locks, outermost first: tierce.lock, L2's gate, a key's lock in `flights`, the journal's gate or
 * tierce.follow_lock, L1's locks. None is held while an origin runs. */
#pragma once

#include "base/config.h"
#include "base/counters.h"
#include "base/log.h"
#include "base/thread.h"
#include "core/audit.h"
#include "core/subscribe.h"
#include "host/sweep.h"
#include "l1/epoch.h"
#include "origin/flight.h"
#include "origin/pool.h"

enum {
    CORE_TICK_MS = 250, /* the keeper's */
    CORE_SHARDS = 64,
    CORE_REFRESH_SLOTS = 512
};

/* Never changed once a cache points to it. */
struct core_origin {
    tierce_load_fn load;
    tierce_load_many_fn load_many;
    void *arg, *many_arg;
    struct core_origin *older;
};

/* A part of a cache's counts, so that most threads need no atomic addition. */
struct core_shard {
    _Alignas(BASE_CACHE_LINE) _Atomic uint64_t busy; /* calls that tierce_close must wait for */
    _Atomic uint64_t counts[BASE_COUNTER_COUNT];
};

enum core_pressure {
    CORE_PRESSURE_NORMAL,
    CORE_PRESSURE_HIGH,
    CORE_PRESSURE_CRITICAL
};

/* See warm.c. */
struct core_warming {
    _Atomic(struct core_warmer *) warmer;
    _Atomic unsigned wanted, taken; /* steps */
    _Atomic unsigned runners;
    _Atomic uint64_t again_ms;     /* zero until it has first been warmed */
    _Atomic uint64_t queued_bytes; /* of prefetches */

    /* The keeper's: what it last saw, and when it next notes the hottest keys. */
    _Atomic uint64_t generation, activity, note_ms;

    /* The background job's. */
    _Atomic(struct base_buffer *) hottest;
    uint64_t save_ms;
    bool unsaved, save_failed;
};

struct tierce_cache {
    /* All that a hit reads. Written under follow_lock, seen_pulse once L1 has dropped what the
     * journal covers and has its floor, and plain_until_ms last; a hit acquires them in the
     * opposite order. */
    _Alignas(BASE_CACHE_LINE) _Atomic uint64_t plain_until_ms;
    _Atomic(const _Atomic uint64_t *) pulse;
    _Atomic uint64_t seen_pulse;
    struct l1 *l1;

    tierce *handle;
    unsigned index; /* in handle->caches */
    struct base_cache_config config;
    bool plain; /* no setting needs to see each hit */
    _Atomic(struct core_origin *) origin;
    _Atomic bool loads_are_quick;
    uint64_t generation; /* that L1's entries belong to; under follow_lock */

    _Atomic unsigned pressure; /* the level that its limits and TTLs are set for */
    struct host_sweep sweep;   /* of L1 */
    struct core_warming warming;

    /* By key, roughly: when a background refresh may next start. */
    _Atomic uint64_t refresh_from_ms[CORE_REFRESH_SLOTS];
    struct core_shard shards[CORE_SHARDS];
    struct origin_flights flights;

    /* How much of each count the host's totals have, and on_event has heard of. */
    _Atomic uint64_t shared[BASE_COUNTER_COUNT];
    uint64_t told[BASE_COUNTER_COUNT];
};

struct tierce {
    struct base_config config;
    tierce_options options;
    struct base_log log;
    struct tierce *next; /* among the process's open handles */

    pthread_mutex_t lock; /* Serialises changes to the fields below, which are read without it. */
    _Atomic(struct core_seat *) seat; /* NULL in a forked child until its first call */
    tierce_cache *caches[BASE_MAX_CACHES];
    _Atomic unsigned cache_count;

    pthread_mutex_t follow_lock;
    _Atomic unsigned pressure; /* an enum core_pressure */

    /* This process's own, and made anew in a forked child. */
    struct bus *bus;
    struct origin_pool pool, warmers; /* apart, so that warming cannot hold up a refresh */
    pthread_t keeper, relay;
    bool has_keeper, has_relay;
    _Atomic bool closing;
    _Atomic bool telling; /* on_event is running; its holder has told_pressure and each `told` */
    unsigned told_pressure;
    struct core_audits audits;
    struct core_subscribers subscribers;
};

/* True from the start of tierce_close, for long work that it would wait for. */
static inline bool core_is_closing(const tierce *t)
{
    return t->warmers.stopping;
}

/* The calling thread's own, or the last, which the rest share. */
static inline struct core_shard *core_shard(tierce_cache *cache)
{
    return &cache->shards[l1_self ? base_min(l1_self->number, CORE_SHARDS - 1) : CORE_SHARDS - 1];
}

static inline void core_add(tierce_cache *cache, struct core_shard *shard, _Atomic uint64_t *word,
                            uint64_t amount)
{
    if (shard == &cache->shards[CORE_SHARDS - 1])
        atomic_fetch_add(word, amount);
    else
        atomic_store_explicit(word, base_peek(word) + amount, memory_order_release);
}

static inline void core_count_in(tierce_cache *cache, enum base_counter counter, uint64_t amount)
{
    struct core_shard *shard = core_shard(cache);
    core_add(cache, shard, &shard->counts[counter], amount);
}

#define core_count(cache, name, amount) core_count_in(cache, BASE_COUNTER_##name, amount)

/* tierce_close waits for a call that is between these. */
static inline struct core_shard *core_enter(tierce_cache *cache)
{
    struct core_shard *shard = core_shard(cache);
    core_add(cache, shard, &shard->busy, 1);
    return shard;
}

static inline void core_leave(tierce_cache *cache, struct core_shard *shard)
{
    core_add(cache, shard, &shard->busy, UINT64_MAX);
}

/* Takes the configuration, given the status of parsing it. */
tierce_status core_open(tierce_status status, struct base_config *config,
                        const tierce_options *options, tierce **out);

/* Under tierce.lock: makes all that belongs to one process, the keeper last. */
tierce_status core_start(tierce *t);

/* The keeper's thread, which runs until tierce.closing. */
void *core_keep(void *handle);
