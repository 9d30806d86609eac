/* Follows the journal into L1, and judges values against it. */
#include "core/view.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "core/entry.h"
#include "host/journal.h"
#include "host/relay.h"
#include "l1/l1.h"

/* For a first sync: with no sign of the broker, and with a replay under way. */
enum {
    SYNC_PATIENCE_MS = 1000,
    REPLAY_PATIENCE_MS = 10000
};

/* ---- Following ---- */

static void drop_every_l1(tierce *t)
{
    for (unsigned i = 0; i < t->cache_count; i++)
        l1_clear(t->caches[i]->l1, L1_INVALIDATED);
}

static void apply_to_l1(struct core_seat *seat, const struct host_record *record)
{
    const struct host_record_head *head = &record->head;
    tierce_cache *cache = seat->caches[head->cache];
    if (head->kind == HOST_RECORD_DOUBT)
        drop_every_l1(seat->handle);
    else if (!cache || head->kind == HOST_RECORD_TAG) /* tags are judged as entries are read */
        return;
    else if (head->kind == HOST_RECORD_EXPIRE)
        core_expire_in_l1(cache, record->key, head->key_size, head->time_ms);
    else if (!(head->flags & HOST_RECORD_OWN_L1) || head->author.member != seat->host.member)
        l1_remove(cache->l1, record->key, head->key_size, L1_INVALIDATED);
}

static void read_journal(struct core_seat *seat)
{
    struct host_record record;
    struct host_record_text text;
    uint64_t position = seat->followed, head = host_head(&seat->host);
    while (position < head) {
        if (host_read(&seat->host, &position, &record, &text)) {
            apply_to_l1(seat, &record);
        } else {
            position = host_head(&seat->host);
            drop_every_l1(seat->handle);
        }
    }
    atomic_store_explicit(&seat->followed, position, memory_order_release);
}

void core_follow_journal(struct core_seat *seat)
{
    pthread_mutex_lock(&seat->handle->follow_lock);
    if (!core_is_retired(seat))
        read_journal(seat);
    pthread_mutex_unlock(&seat->handle->follow_lock);
}

/* Until when a hit needs no more than its entry's deadline and an unchanged pulse. */
static uint64_t plain_until_ms(const struct core_view *view)
{
    return view->cache->plain ? base_min(view->seat->checked_until_ms, core_lease_end_ms(view, 0))
                              : 0;
}

bool core_follow(const struct core_view *view)
{
    tierce_cache *cache = view->cache;
    struct host_control *control = view->host->control;
    pthread_mutex_lock(&cache->handle->follow_lock);
    uint64_t pulse = control->pulse;
    bool seated = !control->retired;
    if (seated) {
        read_journal(view->seat);
        uint64_t generation = view->shared->generation;
        if (generation != cache->generation)
            l1_clear(cache->l1, L1_INVALIDATED);
        cache->generation = generation;

        /* The stamp is L2's era: a hit on an entry of another one tells L2 of the use. */
        bool by_recency = view->l2 && cache->config.l2_policy == BASE_L2_RECENCY;
        uint8_t stamp = by_recency ? (uint8_t)control->l2_era : 0;
        l1_set_plain(cache->l1, stamp, CORE_PLAIN_BIT | view->shared->last_tag_mark);
        atomic_store_explicit(&cache->pulse, &control->pulse, memory_order_release);
        atomic_store_explicit(&cache->seen_pulse, pulse, memory_order_release);
        /* A rule may have brought the cache under the lease since the view was taken. */
        bool vouched = view->synced_ms != BASE_NEVER || !core_lease_governs(view);
        atomic_store_explicit(&cache->plain_until_ms, vouched ? plain_until_ms(view) : 0,
                              memory_order_release);
    }
    pthread_mutex_unlock(&cache->handle->follow_lock);
    return seated;
}

/* ---- Seeing ---- */

void core_catch_up(struct core_seat *seat)
{
    struct host_control *control = seat->host.control;
    uint64_t events = control->bus_events, patience_ms = SYNC_PATIENCE_MS;
    while (seat->catching_up) {
        if (control->bus_events != events)
            patience_ms = REPLAY_PATIENCE_MS;
        bool synced = control->syncs != seat->syncs_when_taken &&
                      control->synced_ms >= seat->synced_ms_wanted;
        if (synced || control->retired || base_real_ms() > seat->taken_ms + patience_ms ||
            (control->broker_silent && host_has_relay(&seat->host)))
            seat->catching_up = false;
        else
            usleep(100);
    }
}

bool core_lease_governs(const struct core_view *view)
{
    const tierce_cache *cache = view->cache;
    return cache->handle->bus && (cache->config.scope == BASE_SCOPE_FLEET || view->shared->ruled);
}

uint64_t core_lease_end_ms(const struct core_view *view, uint64_t born_ms)
{
    uint64_t staleness_ms = view->cache->handle->config.bus.max_staleness_ms;
    return base_after(base_max(view->synced_ms, born_ms), staleness_ms - BASE_CLOCK_LAG_MS);
}

static inline bool look_from(struct core_seat *seat, tierce_cache *cache, struct core_view *view)
{
    struct host_control *control = seat->host.control;
    view->cache = cache;
    view->seat = seat;
    view->host = &seat->host;
    view->number = seat->numbers[cache->index];
    view->shared = &control->caches[view->number];
    view->l2 = cache->config.l2 ? seat->l2 : NULL;

    /* The sync time first: all that it vouches for has then moved the pulse. */
    view->synced_ms = core_lease_governs(view) ? control->synced_ms : BASE_NEVER;
    bool behind = control->pulse != cache->seen_pulse || control->retired;
    bool renewable = view->now_ms >= cache->plain_until_ms && view->now_ms < plain_until_ms(view);
    return !(behind || renewable) || core_follow(view);
}

BASE_RARE static tierce_status see_afresh(tierce_cache *cache, struct core_view *view)
{
    for (;;) {
        struct core_seat *seat;
        tierce_status status = core_seat(cache->handle, base_now_ms(), &seat);
        if (status != TIERCE_OK)
            return status;
        core_catch_up(seat);
        view->now_ms = base_now_ms();
        if (look_from(seat, cache, view))
            return TIERCE_OK;
    }
}

tierce_status core_see_at(tierce_cache *cache, uint64_t now_ms, struct core_view *view)
{
    struct core_seat *seat = cache->handle->seat;
    view->now_ms = now_ms;
    return core_seat_is_good(seat, now_ms) && !seat->catching_up && look_from(seat, cache, view)
               ? TIERCE_OK
               : see_afresh(cache, view);
}

tierce_status core_see(tierce_cache *cache, struct core_view *view)
{
    return core_see_at(cache, base_now_ms(), view);
}

tierce_status core_see_for_change(tierce_cache *cache, struct core_view *view)
{
    tierce_status status = core_see(cache, view);
    if (status != TIERCE_OK || !view->seat->stand_in)
        return status;
    status = core_seat_for_change(cache->handle, &view->seat);
    return status == TIERCE_OK ? core_see(cache, view) : status;
}

/* ---- Judging ---- */

bool core_is_same_generation(const struct core_view *view, uint64_t generation)
{
    return generation == view->shared->generation && !core_is_retired(view->seat);
}

size_t core_tag_ids(const struct core_view *view, const struct l2_record *record,
                    uint64_t ids[TIERCE_MAX_TAGS])
{
    size_t count = 0;
    for (size_t at = 0, size; at < record->tags_size && count < TIERCE_MAX_TAGS; at += size + 1) {
        size = strlen(record->tags + at);
        ids[count++] = host_id(view->host, view->number, record->tags + at, size);
    }
    return count;
}

bool core_tags_stand(const struct core_view *view, const struct l2_record *record)
{
    if (!record->tags_size || core_no_tag_changed(view, record->terms.position))
        return true;
    uint64_t ids[TIERCE_MAX_TAGS];
    for (size_t i = 0, count = core_tag_ids(view, record, ids); i < count; i++)
        if (host_tag_mark(view->host, ids[i]) > record->terms.position)
            return false;
    return true;
}

/* A record that has its mark but is not yet before the head needs no check here: it will be applied
 * to L1 and L2 after whatever is stored now. */
static bool key_stands(const struct core_view *view, uint64_t id, uint64_t position,
                       bool despite_puts)
{
    return host_head(view->host) == position ||
           (host_invalidation_mark(view->host, id) <= position &&
            (despite_puts || host_put_mark(view->host, id) <= position));
}

bool core_is_current(const struct core_view *view, uint64_t id, const struct l2_record *record,
                     bool despite_puts)
{
    return core_is_same_generation(view, record->terms.generation) &&
           key_stands(view, id, record->terms.position, despite_puts) &&
           core_tags_stand(view, record);
}

bool core_ticket_stands(const struct core_view *view, uint64_t id, const struct base_ticket *ticket)
{
    return core_is_same_generation(view, ticket->generation) &&
           key_stands(view, id, ticket->position, false) &&
           core_no_tag_changed(view, ticket->position);
}
