/* Takes seats and moves between them, under tierce.lock. */
#include "core/seat.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/status.h"
#include "core/l2_tier.h"
#include "core/rules.h"
#include "host/journal.h"
#include "host/outbox.h"
#include "host/registry.h"
#include "host/relay.h"

enum {
    CHECK_INTERVAL_MS = 900
};

/* ---- L2 ---- */

/* The control file counts towards l2.max_size. */
static tierce_status open_l2(struct core_seat *seat, enum l2_start start)
{
    struct host *host = &seat->host;
    uint64_t total = host->control->identity.l2_max_bytes;
    uint64_t max_bytes = total - base_min(host->mapped_bytes, total / 2);
    if (start == L2_CREATE)
        memset(host->l2_shared, 0, host->control->identity.l2_shared_bytes);
    struct l2 *l2;
    tierce_status status = l2_open(host->directory, max_bytes, host->l2_shared, start, &l2);
    if (status == TIERCE_OK)
        seat->l2 = l2;
    return status;
}

tierce_status core_seat_rejoin_l2(struct core_seat *seat)
{
    pthread_mutex_lock(&seat->handle->lock);
    tierce_status status = seat->host.control->has_l2 && !core_is_retired(seat)
                               ? open_l2(seat, L2_JOIN)
                               : TIERCE_UNAVAILABLE;
    pthread_mutex_unlock(&seat->handle->lock);
    return status;
}

static tierce_status start_l2(struct core_seat *seat, enum host_arrival arrival)
{
    struct host_control *control = seat->host.control;
    if (arrival == HOST_JOINED)
        return control->has_l2 ? open_l2(seat, L2_JOIN) : TIERCE_OK;
    if (arrival == HOST_RESUMED && control->has_l2) {
        tierce_status status = open_l2(seat, L2_RESUME);
        if (status == TIERCE_OK || status == TIERCE_NO_MEMORY)
            return status;
        control->l2_faults++;
        base_log(&seat->handle->log, TIERCE_LOG_WARNING, "L2 at %s starts empty: %s",
                 seat->host.directory, tierce_last_error());
    }
    control->has_l2 = false;
    host_note_settled(&seat->host, host_head(&seat->host));
    tierce_status status = open_l2(seat, L2_CREATE);
    control->has_l2 = status == TIERCE_OK;
    return status;
}

/* ---- Caches and rules ---- */

static tierce_status register_cache(struct core_seat *seat, tierce_cache *cache)
{
    unsigned number;
    tierce_status status = host_add_cache(&seat->host, cache->config.name,
                                          cache->config.scope == BASE_SCOPE_FLEET, &number);
    if (status == TIERCE_OK) {
        seat->numbers[cache->index] = (uint8_t)number;
        seat->caches[number] = cache;
    }
    return status;
}

static tierce_status hold_declarations(struct core_seat *seat, uint64_t now_ms)
{
    tierce *t = seat->handle;
    struct host *host = &seat->host;
    for (unsigned i = 0; i < t->cache_count; i++)
        host->control->caches[seat->numbers[i]].held_ms = now_ms;
    for (size_t i = 0; i < t->config.rule_count; i++) {
        const struct base_rule *rule = &t->config.rules[i];
        unsigned number = host_find_cache(host, rule->cache, strlen(rule->cache));
        bool added;
        tierce_status status = host_hold_rule(host, rule, number, &seat->rule_slots[i], &added);
        if (status != TIERCE_OK)
            return status;
        if (added && host->directory)
            base_log(&t->log, TIERCE_LOG_INFO,
                     "cache %s cleared on this host: its rule for %s is new", rule->cache,
                     rule->topic);
    }
    seat->checked_until_ms = host->directory ? now_ms + CHECK_INTERVAL_MS : BASE_NEVER;
    return TIERCE_OK;
}

static void declare_staleness(struct host_control *control, uint64_t staleness_ms)
{
    base_raise(&control->greatest_staleness_ms, staleness_ms);
    base_lower(&control->least_staleness_ms, staleness_ms);
}

/* ---- Taking a seat ---- */

void core_seat_free(struct core_seat *seat)
{
    for (struct core_seat *older; seat; seat = older) {
        older = seat->older;
        if (seat->l2) {
            l2_shut(seat->l2, false);
            l2_free(seat->l2);
        }
        host_close(&seat->host);
        host_unmap(&seat->host);
        core_rulebook_free(seat->rulebook);
        free(seat);
    }
}

void core_retire(struct core_seat *seat)
{
    if (host_retire(&seat->host) && seat->host.directory)
        base_log(&seat->handle->log, TIERCE_LOG_WARNING, "L2 at %s is being replaced: %s",
                 seat->host.directory, tierce_last_error());
}

static tierce_status settle_in(struct core_seat *seat, enum host_arrival arrival, uint64_t now_ms)
{
    tierce *t = seat->handle;
    struct host *host = &seat->host;
    if (host->directory) {
        tierce_status status = start_l2(seat, arrival);
        if (status == TIERCE_NO_MEMORY)
            return status;
        if (status != TIERCE_OK)
            core_l2_fault(seat);
    }
    if (arrival != HOST_JOINED)
        host_admit_others(host);

    seat->followed = host_head(host);
    if (t->bus) {
        declare_staleness(host->control, t->config.bus.max_staleness_ms);
        bool relayed = host_has_relay(host);
        seat->taken_ms = base_real_ms();
        seat->syncs_when_taken = relayed ? UINT64_MAX : host->control->syncs;
        seat->synced_ms_wanted = relayed ? 1 : now_ms;
        seat->catching_up = !seat->stand_in;
    }
    tierce_status status = TIERCE_OK;
    for (unsigned i = 0; i < t->cache_count && status == TIERCE_OK; i++)
        status = register_cache(seat, t->caches[i]);
    if (status == TIERCE_OK)
        status = hold_declarations(seat, now_ms);
    if (status == TIERCE_UNAVAILABLE)
        core_retire(seat);
    return status;
}

static tierce_status take_seat_once(tierce *t, bool stand_in, struct core_seat **out, bool *retired)
{
    struct core_seat *seat = calloc(1, sizeof *seat);
    if (!seat)
        return base_no_memory();
    seat->handle = t;
    seat->stand_in = stand_in;
    struct host_terms terms = {.broker = t->config.bus.broker};
    if (t->config.l2.path && !stand_in) {
        terms.directory = t->config.l2.path;
        terms.l2_max_bytes = t->config.l2.max_bytes;
        terms.l2_shared_bytes = l2_shared_size(terms.l2_max_bytes);
    }
    uint64_t now_ms = base_now_ms();
    enum host_arrival arrival;
    tierce_status status = host_open(&seat->host, &terms, &t->log, &arrival);
    if (status != TIERCE_OK) {
        free(seat);
        return status;
    }
    status = settle_in(seat, arrival, now_ms);
    *retired = status != TIERCE_OK && core_is_retired(seat);
    if (status == TIERCE_OK)
        *out = seat;
    else
        core_seat_free(seat);
    return status;
}

/* TIERCE_UNAVAILABLE means that no process can be caching in the directory. */
static tierce_status take_seat(tierce *t, bool stand_in, struct core_seat **out)
{
    bool retired = false;
    tierce_status status = take_seat_once(t, stand_in, out, &retired);
    return retired ? take_seat_once(t, stand_in, out, &retired) : status;
}

static tierce_status take_stand_in(tierce *t, tierce_status why, struct core_seat **out)
{
    base_log(&t->log, TIERCE_LOG_WARNING, "caching nothing for now: %s", tierce_last_error());
    tierce_status status = take_seat(t, true, out);
    if (status == TIERCE_OK) {
        (*out)->cut_off = why != TIERCE_UNAVAILABLE;
        (*out)->host.control->l2_faults++;
    }
    return status;
}

tierce_status core_take_first_seat(tierce *t)
{
    struct core_seat *seat;
    tierce_status status = take_seat(t, false, &seat);
    if (status == TIERCE_UNAVAILABLE)
        status = take_stand_in(t, status, &seat);
    if (status == TIERCE_OK)
        t->seat = seat;
    return status;
}

/* ---- Moving ---- */

static tierce_status move(tierce *t, struct core_seat *old)
{
    if (old->l2)
        l2_shut(old->l2, false);
    struct core_seat *seat;
    tierce_status status = take_seat(t, false, &seat);
    if (status != TIERCE_OK && old->stand_in && !core_is_retired(old)) {
        old->cut_off = status != TIERCE_UNAVAILABLE;
        return TIERCE_OK;
    }
    if (status != TIERCE_OK && t->config.l2.path)
        status = take_stand_in(t, status, &seat);
    if (status != TIERCE_OK)
        return status;

    host_retire(&old->host);
    host_debts_hand_over(&old->host, &seat->host);
    base_raise(&seat->host.control->l2_faults, old->host.control->l2_faults + !old->stand_in);
    /* Others may have started afresh while this process still made its changes out of their sight.
     */
    if (old->cut_off || old->host.control->displaced)
        for (unsigned i = 0; i < t->cache_count; i++)
            host_clear_cache(&seat->host, seat->numbers[i], "the L2 directory was replaced");
    seat->older = old;
    t->seat = seat;
    return TIERCE_OK;
}

static tierce_status check(tierce *t)
{
    if (!t->has_keeper)
        return core_start(t);
    struct core_seat *seat = t->seat;
    uint64_t now_ms = base_now_ms();
    if (!core_is_retired(seat) && host_is_displaced(&seat->host)) {
        seat->host.control->displaced = true;
        base_set_error("its files were deleted");
        core_retire(seat);
    }
    if (!core_is_retired(seat) && hold_declarations(seat, now_ms) != TIERCE_OK)
        core_retire(seat);
    return core_is_retired(seat) || seat->stand_in ? move(t, seat) : TIERCE_OK;
}

tierce_status core_seat_checked(tierce *t, struct core_seat **seat)
{
    pthread_mutex_lock(&t->lock);
    tierce_status status = check(t);
    *seat = t->seat;
    pthread_mutex_unlock(&t->lock);
    return status;
}

tierce_status core_seat(tierce *t, uint64_t now_ms, struct core_seat **seat)
{
    *seat = t->seat;
    return core_seat_is_good(*seat, now_ms) ? TIERCE_OK : core_seat_checked(t, seat);
}

tierce_status core_seat_for_change(tierce *t, struct core_seat **seat)
{
    tierce_status status = core_seat(t, base_now_ms(), seat);
    if (status == TIERCE_OK && (*seat)->stand_in)
        status = core_seat_checked(t, seat);
    if (status == TIERCE_OK && (*seat)->cut_off)
        return base_fail(TIERCE_UNAVAILABLE, "this process cannot reach its host: %s",
                         tierce_last_error());
    return status;
}

tierce_status core_seat_add_cache(tierce *t, tierce_cache *cache)
{
    tierce_status status = check(t);
    if (status == TIERCE_OK)
        status = register_cache(t->seat, cache);
    if (status == TIERCE_UNAVAILABLE) {
        core_retire(t->seat);
        status = check(t);
        if (status == TIERCE_OK)
            status = register_cache(t->seat, cache);
    }
    return status;
}
