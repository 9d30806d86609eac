/* Looks for a key in L1 and L2, and judges what it finds. */
#include <string.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/value.h"
#include "core/entry.h"
#include "core/l2_tier.h"
#include "core/pressure.h"
#include "core/request.h"
#include "host/journal.h"

/* L2 hears of reads only once its idle deadline lags by this fraction of the idle TTL. */
enum {
    IDLE_SLACK = 16
};

/* Whether an entry of this age may answer. If so, describes it in the request. */
static bool accept(struct core_request *request, tierce_tier tier, uint64_t born_ms,
                   uint64_t expires_ms, bool absent, uint64_t grace_ms)
{
    const struct core_view *view = &request->view;
    uint64_t fresh_until_ms = base_min(expires_ms, core_lease_end_ms(view, born_ms));
    if (view->now_ms >= base_after(fresh_until_ms, absent ? 0 : grace_ms) ||
        born_ms < request->born_since_ms) {
        request->saw_entry |= !absent;
        return false;
    }
    request->status = absent ? TIERCE_NOT_FOUND : TIERCE_OK;
    request->found.expires_ms = request->found.deadline_ms = expires_ms;
    request->found.load_ms = 0;
    request->value->tier = tier;
    request->value->stale = view->now_ms >= fresh_until_ms;
    request->value->age_ms = view->now_ms - base_min(born_ms, view->now_ms);
    return true;
}

/* Where a read now moves an idle deadline. */
static uint64_t slid_ms(const struct core_view *view, uint64_t idle_ttl_ms, uint64_t deadline_ms)
{
    return base_min(base_after(view->now_ms, idle_ttl_ms), deadline_ms);
}

static bool l2_lags(uint64_t l2_expires_ms, uint64_t expires_ms, uint64_t idle_ttl_ms)
{
    return expires_ms > l2_expires_ms + idle_ttl_ms / IDLE_SLACK;
}

/* ---- L1 ---- */

/* Returns the expiry that L2 should be told of, or zero. */
static uint64_t slide_in_l1(const struct core_view *view, struct l1_entry *entry,
                            const struct l1_item *item)
{
    uint64_t idle_ttl_ms = item->extra[CORE_EXTRA_IDLE_TTL_MS];
    if (!idle_ttl_ms)
        return 0;
    uint64_t expires_ms =
        base_min(core_pressed_ms(view->cache, view->now_ms, base_after(view->now_ms, idle_ttl_ms)),
                 item->extra[CORE_EXTRA_DEADLINE_MS]);
    if (expires_ms > item->expires_ms)
        l1_set_expiry(entry, expires_ms);
    expires_ms = slid_ms(view, idle_ttl_ms, BASE_NEVER); /* L2 has its own deadline */
    if (!view->l2 || !l2_lags(item->extra[CORE_EXTRA_L2_EXPIRES_MS], expires_ms, idle_ttl_ms))
        return 0;
    item->extra[CORE_EXTRA_L2_EXPIRES_MS] = expires_ms;
    return expires_ms;
}

static void hand_over(struct core_request *request, struct l1_entry *entry,
                      const struct l1_item *item)
{
    tierce_value *value = request->value;
    if (request->options->borrow && l1_lend(entry)) {
        struct base_buffer own = base_value_to_buffer(value);
        base_buffer_free(&own);
        base_value_from_buffer(value, &own);
        value->loan = entry;
        value->data = (char *)item->data;
        value->size = item->size;
    } else {
        request->status = base_value_set(value, item->data, item->size);
    }
}

bool core_look_in_l1(struct core_request *request, uint64_t grace_ms)
{
    const struct core_view *view = &request->view;
    tierce_cache *cache = view->cache;
    if (!l1_read_begin()) {
        request->status = base_no_memory();
        return true;
    }
    struct l1_item item;
    struct l1_entry *entry = l1_find(cache->l1, request->key.data, request->key.size, &item);
    if (!entry || !core_l1_tags_stand(view, &item) ||
        !accept(request, TIERCE_TIER_L1, item.born_ms, core_l1_expires_ms(&item),
                core_l1_is_absent(&item), grace_ms)) {
        l1_read_end();
        return false;
    }

    uint64_t l2_expires_ms = 0;
    if (item.extra_count) {
        request->found.deadline_ms = item.extra[CORE_EXTRA_DEADLINE_MS];
        request->found.load_ms = item.extra[CORE_EXTRA_FLAGS] >> 32;
        l2_expires_ms =
            request->value->stale || request->warming ? 0 : slide_in_l1(view, entry, &item);
    }
    uint8_t stamp = l1_stamp(cache->l1);
    if (request->counted)
        l1_touch(cache->l1, entry, stamp);
    if (request->status == TIERCE_OK)
        hand_over(request, entry, &item);
    l1_read_end();

    if (view->l2 && !request->warming && (item.stamp != stamp || l2_expires_ms)) {
        core_identify(request);
        l2_touch(view->l2, request->id);
        if (l2_expires_ms)
            core_l2_keep_alive(view, request->id, item.born_ms, l2_expires_ms);
    }
    return true;
}

/* ---- L2 ---- */

/* The copy keeps its deadline, and carries the position from before its snapshot. */
static void promote(const struct core_request *request, struct core_entry *entry, uint64_t position)
{
    const struct core_view *view = &request->view;
    struct l2_terms *terms = &entry->record.terms;
    if (!request->warming)
        l2_touch(view->l2, entry->id);
    if (terms->idle_ttl_ms && !request->warming) {
        uint64_t expires_ms = slid_ms(view, terms->idle_ttl_ms, terms->deadline_ms);
        if (expires_ms > terms->expires_ms)
            core_l2_keep_alive(view, entry->id, terms->born_ms, expires_ms);
        terms->expires_ms = expires_ms;
    }
    terms->position = position;
    core_store_in_l1(view, entry, false);
}

bool core_look_in_l2(struct core_request *request, uint64_t grace_ms)
{
    const struct core_view *view = &request->view;
    uint64_t position = host_head(view->host), settled = core_l2_settled(view);
    struct core_entry entry = {.id = request->id};
    const struct l2_record *record = &entry.record;
    const struct l2_terms *terms = &record->terms;
    struct base_buffer head = {0}, data = base_value_to_buffer(request->value);
    tierce_status status = l2_get(view->l2, entry.id, &entry.record, &head, &data);
    base_value_from_buffer(request->value, &data);
    request->l2_status = status;

    bool found = status == TIERCE_OK && record->key_size == request->key.size &&
                 memcmp(record->key, request->key.data, record->key_size) == 0 &&
                 core_l2_record_stands(view, entry.id, record, settled) &&
                 accept(request, TIERCE_TIER_L2, terms->born_ms, terms->expires_ms,
                        terms->flags & L2_ABSENT, grace_ms);
    if (found) {
        request->found.deadline_ms = terms->deadline_ms;
        request->found.load_ms = terms->load_ms;
        if (request->counted)
            core_count(view->cache, l2_hits, 1);
        if (!request->value->stale)
            promote(request, &entry, position);
        if (request->status == TIERCE_OK && !record->size)
            request->status = base_value_set(request->value, "", 0);
    } else {
        core_reset_value(request->value);
        if (status == TIERCE_UNAVAILABLE)
            core_l2_fault(view->seat);
    }
    base_buffer_free(&head);
    return found;
}
