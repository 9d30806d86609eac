/* The thread that each process has for upkeep. No promise waits on it: it spares gets some work,
 * gives memory and disk back, and mends L2. */
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/status.h"
#include "core/shared.h"
#include "host/registry.h"
#include "l1/l1.h"

enum {
    TICK_MS = 250,
    STUCK_MS = 10000,
    FIRST_RETRY_MS = 2000,
    TICKS_TO_KEEP_A_SEAT = 240 /* counted, not timed, so that a stop does not shorten it */
};

struct keeper {
    tierce *handle;
    uint64_t l2_missing_since_ms, l2_patience_ms;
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
    struct host_control *control = seat->host.control;
    if (!seat->l2) {
        seek_l2(keeper, seat, now_ms);
    } else {
        keeper->l2_missing_since_ms = 0;
        core_l2_settle(seat);
        if (l2_check(seat->l2) != TIERCE_OK)
            core_retire(seat);
    }
    if (base_max(base_gate_stuck_ms(&control->journal_gate),
                 base_gate_stuck_ms(&control->claims_gate)) > STUCK_MS) {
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
            host_close(&old->host);
        }
}

static void tend_cache(tierce_cache *cache)
{
    struct core_view view;
    /* Following even an unmoved pulse picks up a change whose maker was killed part-way. */
    if (core_see(cache, &view) != TIERCE_OK || !core_follow(&view))
        return;
    while (l1_maintain(cache->l1) && !cache->handle->closing)
        ;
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
        tend_cache(t->caches[i]);
    release_old_seats(seat);
}

void *core_keep(void *handle)
{
    tierce *t = handle;
    struct keeper keeper = {.handle = t, .l2_patience_ms = FIRST_RETRY_MS};
    uint64_t next_tick_ms = base_real_ms() + TICK_MS;
    for (;;) {
        struct core_seat *seat = t->seat;
        uint32_t heard = seat->host.control->bell;
        if (t->closing)
            return NULL;
        uint64_t now_ms = base_real_ms();
        if (now_ms >= next_tick_ms) {
            tick(&keeper, now_ms);
            next_tick_ms = base_real_ms() + TICK_MS;
            continue;
        }
        core_follow_journal(seat);
        host_doze(&seat->host, heard, next_tick_ms - now_ms);
    }
}
