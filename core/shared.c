#include "core/shared.h"

#include "base/clock.h"
#include "host/journal.h"

enum {
    DELETES_PER_TRANSACTION = 512,
    WARNING_INTERVAL_MS = 30000
};

void core_l2_fault(struct core_seat *seat)
{
    if (core_is_retired(seat) || atomic_exchange(&seat->l2_faulty, true))
        return;
    seat->host.control->l2_faults++;
    uint64_t now_ms = base_real_ms(), warned_ms = seat->l2_warned_ms;
    if (warned_ms && now_ms < warned_ms + WARNING_INTERVAL_MS)
        return;
    seat->l2_warned_ms = now_ms;
    base_log(&seat->handle->log, TIERCE_LOG_WARNING, "L2 at %s is bypassed for now: %s",
             seat->host.directory, tierce_last_error());
}

/* The gate's last holder may have committed a put and died before its record. */
static void spread_doubt(struct core_seat *seat)
{
    struct host_record doubt = {{.kind = HOST_RECORD_DOUBT, .time_ms = base_now_ms()}};
    host_append(&seat->host, &doubt);
    host_pulse(&seat->host);
}

bool core_l2_lock(struct core_seat *seat)
{
    if (!seat->l2)
        return false;
    bool inherited;
    if (l2_lock(seat->l2, &inherited) != TIERCE_OK) {
        core_l2_fault(seat);
        return false;
    }
    if (inherited)
        spread_doubt(seat);
    return true;
}

bool core_l2_commit(struct core_seat *seat)
{
    if (l2_commit(seat->l2) != TIERCE_OK) {
        core_l2_fault(seat);
        return false;
    }
    struct host_control *control = seat->host.control;
    uint64_t era = l2_era(seat->l2);
    if (era != control->l2_era && l2_is_filling(seat->l2)) {
        control->l2_era = era;
        host_pulse(&seat->host);
    }
    if (seat->l2_faulty)
        seat->l2_faulty = false;
    return true;
}

static bool settle_some(struct core_seat *seat, uint64_t until)
{
    struct host_control *control = seat->host.control;
    uint64_t position = control->settled;
    for (int deletes = 0; position < until && deletes < DELETES_PER_TRANSACTION;) {
        uint64_t mark = position + 1;
        struct host_record record;
        if (!host_read(&seat->host, &position, &record, NULL)) {
            position = host_head(&seat->host);
            control->l2_floor = position;
        } else if (record.head.kind == HOST_RECORD_KEY) {
            l2_delete(seat->l2, record.head.id, mark);
            deletes++;
        }
    }
    if (position == control->settled)
        return true;
    if (!core_l2_commit(seat))
        return false;
    host_note_settled(&seat->host, position);
    return true;
}

void core_l2_settle(struct core_seat *seat)
{
    uint64_t until = host_head(&seat->host);
    bool more = true;
    while (more && core_l2_lock(seat)) {
        more = settle_some(seat, until) && seat->host.control->settled < until;
        l2_unlock(seat->l2);
    }
}

bool core_l2_record_stands(const struct core_view *view, uint64_t id,
                           const struct l2_record *record, uint64_t settled)
{
    const struct l2_terms *terms = &record->terms;
    uint64_t position = base_max(terms->position, settled);
    return core_is_same_generation(view, terms->generation) &&
           terms->position >= view->host->control->l2_floor &&
           (position == host_head(view->host) ||
            host_invalidation_mark(view->host, id) <= position) &&
           core_tags_stand(view, record);
}

void core_l2_keep_alive(const struct core_view *view, uint64_t id, uint64_t born_ms,
                        uint64_t expires_ms)
{
    if (!view->l2 || !core_l2_lock(view->seat))
        return;
    struct l2_terms terms;
    if (l2_get_terms(view->l2, id, &terms) == TIERCE_OK && terms.born_ms == born_ms &&
        terms.expires_ms < expires_ms) {
        terms.expires_ms = base_min(expires_ms, terms.deadline_ms);
        l2_set_terms(view->l2, id, &terms);
    }
    core_l2_commit(view->seat);
    l2_unlock(view->l2);
}
