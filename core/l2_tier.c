#include "core/l2_tier.h"

#include <stdlib.h>

#include "base/clock.h"
#include "host/journal.h"

enum {
    DELETES_PER_TRANSACTION = 512,
    DELETES_PER_STRETCH = 32768,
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

/* ---- Settling ---- */

struct deletion {
    uint64_t id, mark;
};

/* A stretch of the journal. Its deletions are sorted, so that LMDB copies each page once. */
struct stretch {
    uint64_t end;
    bool lapped;
    struct deletion *deletions;
    size_t count;
};

static int by_id(const void *a, const void *b)
{
    uint64_t left = ((const struct deletion *)a)->id, right = ((const struct deletion *)b)->id;
    return (left > right) - (left < right);
}

static void read_stretch(struct host *host, uint64_t until, size_t room, struct stretch *stretch)
{
    stretch->end = host->control->settled;
    stretch->count = 0;
    while (stretch->end < until && stretch->count < room) {
        uint64_t mark = stretch->end + 1;
        struct host_record record;
        stretch->lapped = !host_read(host, &stretch->end, &record, NULL);
        if (stretch->lapped)
            stretch->end = host_head(host);
        else if (record.head.kind == HOST_RECORD_KEY)
            stretch->deletions[stretch->count++] = (struct deletion){record.head.id, mark};
    }
    qsort(stretch->deletions, stretch->count, sizeof *stretch->deletions, by_id);
}

/* Lets others have the gate between transactions; one of them may finish the stretch first. */
static bool settle_stretch(struct core_seat *seat, const struct stretch *stretch)
{
    struct host_control *control = seat->host.control;
    for (size_t done = 0; control->settled < stretch->end;) {
        if (!core_l2_lock(seat))
            return false;
        for (size_t end = base_min(stretch->count, done + DELETES_PER_TRANSACTION); done < end;
             done++)
            l2_delete(seat->l2, stretch->deletions[done].id, stretch->deletions[done].mark);
        bool committed = core_l2_commit(seat);
        if (committed && done == stretch->count && control->settled < stretch->end) {
            if (stretch->lapped)
                control->l2_floor = stretch->end;
            host_note_settled(&seat->host, stretch->end);
        }
        l2_unlock(seat->l2);
        if (!committed)
            return false;
    }
    return true;
}

void core_l2_settle(struct core_seat *seat)
{
    struct host *host = &seat->host;
    uint64_t settled = host->control->settled, until = host_head(host);
    /* Even with nothing to do, this notices a writer that has died or stopped. */
    if (!core_l2_lock(seat))
        return;
    l2_unlock(seat->l2);
    size_t room =
        base_min((until - settled) / sizeof(struct host_record_head), DELETES_PER_STRETCH);
    struct stretch stretch = {.deletions = room ? malloc(room * sizeof *stretch.deletions) : NULL};
    while (stretch.deletions && host->control->settled < until) {
        read_stretch(host, until, room, &stretch);
        if (!settle_stretch(seat, &stretch))
            break;
    }
    free(stretch.deletions);
}

/* ---- Reading ---- */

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
    if (!core_l2_lock(view->seat))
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
