/* The thread that each process has for upkeep. No promise waits on it: it spares gets some work,
 * gives memory and disk back, and mends L2. */
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/status.h"
#include "core/l2_tier.h"
#include "core/notify.h"
#include "core/pressure.h"
#include "core/stats.h"
#include "core/sweep.h"
#include "core/warm.h"
#include "host/journal.h"
#include "host/loads.h"
#include "host/registry.h"
#include "l1/l1.h"

enum {
    STUCK_MS = 10000,
    FIRST_RETRY_MS = 2000,
    FILLING_ENTRIES = 16384,   /* more in one tick */
    TICKS_TO_KEEP_A_SEAT = 240 /* counted, not timed, so that a stop does not shorten it */
};

struct keeper {
    tierce *handle;
    uint64_t l2_missing_since_ms, l2_patience_ms;
    struct core_watch memory;
    uint64_t entries[BASE_MAX_CACHES]; /* in each L1, at the last tick */
};

static bool has_room(const struct host *host)
{
    struct statvfs disk;
    return statvfs(host->directory, &disk) == 0 &&
           (uint64_t)disk.f_bavail * disk.f_frsize > host->control->identity.l2_max_bytes;
}

/* Tries the existing files, and ever less often new ones, since that empties the host's caches. */
static void seek_l2(struct keeper *keeper, struct core_seat *seat, uint64_t now_ms)
{
    tierce_status status = core_seat_rejoin_l2(seat);
    if (!keeper->l2_missing_since_ms)
        keeper->l2_missing_since_ms = now_ms;
    if (status == TIERCE_OK || status == TIERCE_NO_MEMORY ||
        now_ms < keeper->l2_missing_since_ms + keeper->l2_patience_ms || !has_room(&seat->host))
        return;
    keeper->l2_missing_since_ms = 0;
    keeper->l2_patience_ms *= 2;
    base_set_error("it could not be opened, and there is room for new files");
    core_retire(seat);
}

static void mend_host(struct keeper *keeper, struct core_seat *seat, uint64_t now_ms)
{
    if (!seat->l2) {
        seek_l2(keeper, seat, now_ms);
    } else {
        keeper->l2_missing_since_ms = 0;
        core_l2_settle(seat);
        if (l2_check(seat->l2) != TIERCE_OK)
            core_retire(seat);
    }
    if (base_max(host_journal_blocked_ms(&seat->host), host_claims_blocked_ms(&seat->host)) >
        STUCK_MS) {
        base_set_error("a stopped process holds a lock in the control file");
        core_retire(seat);
    }
    host_retire_rules(&seat->host);
}

static void release_old_seats(struct core_seat *seat)
{
    for (struct core_seat *old = seat->older; old && old->ticks_since_left <= TICKS_TO_KEEP_A_SEAT;
         old = old->older)
        if (old->ticks_since_left++ == TICKS_TO_KEEP_A_SEAT) {
            host_blank(&old->host);
            pthread_mutex_lock(&seat->handle->lock); /* a fork closes the same descriptors */
            host_close(&old->host);
            pthread_mutex_unlock(&seat->handle->lock);
        }
}

/* Such a cache has no memory to give back, and its puts keep up with its resizing. To help with
 * that would only make them wait. */
static bool is_filling(struct keeper *keeper, const tierce_cache *cache)
{
    struct l1_stats stats;
    l1_get_stats(cache->l1, &stats);
    uint64_t before = keeper->entries[cache->index];
    keeper->entries[cache->index] = stats.entries;
    return stats.entries > before + FILLING_ENTRIES;
}

static void tend_cache(struct keeper *keeper, tierce_cache *cache)
{
    struct core_view view;
    /* Following even an unmoved pulse picks up a change whose maker was killed part-way. */
    if (core_see(cache, &view) == TIERCE_OK && core_follow(&view) && !is_filling(keeper, cache))
        core_release_memory(cache);
}

/* The work that keeps its own time, between ticks too. Returns how long it can wait. */
static uint64_t tend_timers(struct keeper *keeper)
{
    tierce *t = keeper->handle;
    uint64_t wait_ms = BASE_NEVER;
    if (t->config.memory.watch)
        core_watch_memory(t, &keeper->memory);
    for (unsigned i = 0; i < t->cache_count; i++) {
        struct core_view view;
        if (core_see(t->caches[i], &view) == TIERCE_OK)
            wait_ms = base_min(wait_ms, base_min(core_sweep(&view), core_warm_when_due(&view)));
    }
    return wait_ms;
}

static void tick(struct keeper *keeper, uint64_t now_ms)
{
    tierce *t = keeper->handle;
    struct core_seat *seat;
    if (core_seat_checked(t, &seat) != TIERCE_OK)
        return;
    host_heartbeat(&seat->host);
    if (seat->host.directory)
        mend_host(keeper, seat, now_ms);
    for (unsigned i = 0; i < t->cache_count; i++)
        tend_cache(keeper, t->caches[i]);
    release_old_seats(seat);
    core_judge_audits(t);
    core_share_figures(seat);
    core_notify(t);
}

void *core_keep(void *handle)
{
    tierce *t = handle;
    struct keeper keeper = {.handle = t, .l2_patience_ms = FIRST_RETRY_MS};
    uint64_t next_tick_ms = base_real_ms() + CORE_TICK_MS;
    for (;;) {
        struct core_seat *seat = t->seat;
        uint32_t heard = seat->host.control->bell;
        if (t->closing)
            return NULL;
        uint64_t now_ms = base_real_ms();
        if (now_ms >= next_tick_ms) {
            tick(&keeper, now_ms);
            next_tick_ms = base_real_ms() + CORE_TICK_MS;
            continue;
        }
        core_follow_journal(seat);
        uint64_t wait_ms = base_min(tend_timers(&keeper), next_tick_ms - now_ms);
        if (wait_ms)
            host_doze(&seat->host, heard, wait_ms);
    }
}
