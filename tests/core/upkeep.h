/* What the tests of sweeping, iteration, warming and memory pressure share. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/view.h"
#include "l1/l1.h"
#include "tests/support/rig.h"

static inline tierce_stats stats_of(tierce_cache *cache)
{
    tierce_stats stats;
    assert_ok(tierce_get_stats(cache, &stats));
    return stats;
}

static inline struct core_view view_of(tierce_cache *cache)
{
    struct core_view view;
    assert_ok(core_see(cache, &view));
    return view;
}

/* As assert_eventually, but without waiting for the keeper's next tick. */
#define assert_soon(rig, condition)                                                                \
    assert_eventually((host_ring_bell(view_of((rig)->cache).host), (condition)))

/* Valid until this thread's next call. */
static inline const char *key_of(unsigned number)
{
    static _Thread_local char key[16];
    snprintf(key, sizeof key, "k%u", number);
    return key;
}

/* Each key is its own value. */
static inline void put_keys(tierce_cache *cache, unsigned first, unsigned count,
                            const tierce_put_options *options)
{
    for (unsigned i = first; i < first + count; i++) {
        const char *key = key_of(i);
        if (tierce_put(cache, key, strlen(key), key, strlen(key), options) != TIERCE_OK)
            ck_abort_msg("%s", tierce_last_error());
    }
}

static inline void put_tagged(tierce_cache *cache, unsigned first, unsigned count, const char *tag)
{
    put_keys(cache, first, count, &(tierce_put_options){.tags = &tag, .tag_count = 1});
}

static inline void put_megabytes(tierce_cache *cache, unsigned megabytes)
{
    static const char kilobyte[1000];
    for (unsigned i = 0; i < megabytes * 1000; i++)
        if (tierce_put(cache, &i, sizeof i, kilobyte, sizeof kilobyte, NULL) != TIERCE_OK)
            ck_abort_msg("%s", tierce_last_error());
}

/* Leaves no trace. */
static inline bool is_in_l1(tierce_cache *cache, const char *key)
{
    view_of(cache);
    ck_assert(l1_read_begin());
    bool found = l1_find(cache->l1, key, strlen(key), &(struct l1_item){0});
    l1_read_end();
    return found;
}

static inline bool is_at_rest(const tierce_cache *cache)
{
    return !cache->warming.wanted && !cache->warming.runners && !cache->warming.queued_bytes;
}

static inline unsigned count_in_l1(tierce_cache *cache, unsigned first, unsigned count)
{
    unsigned found = 0;
    for (unsigned i = first; i < first + count; i++)
        found += is_in_l1(cache, key_of(i));
    return found;
}

static inline void end_child(struct rig *rig)
{
    tierce_close(rig->handle);
    _exit(EXIT_SUCCESS);
}
