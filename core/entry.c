#include "core/entry.h"

#include "base/clock.h"
#include "base/status.h"
#include "core/l2_tier.h"
#include "core/pressure.h"
#include "core/sweep.h"
#include "host/journal.h"

uint64_t core_keep_ms(const tierce_cache *cache)
{
    return base_max(cache->config.stale_while_revalidate_ms, cache->config.stale_if_error_ms);
}

/* Zero for none. */
static uint64_t chosen_ttl_ms(uint64_t asked_ms, uint64_t configured_ms)
{
    return asked_ms >= BASE_NEVER ? 0 : asked_ms ? asked_ms : configured_ms;
}

static uint64_t deadline_ms(const struct core_view *view, const tierce_reply *reply, bool absent)
{
    const struct base_cache_config *config = &view->cache->config;
    if (absent && !reply->ttl_ms)
        return base_after(view->now_ms, config->not_found_ttl_ms);
    uint64_t ttl_ms = chosen_ttl_ms(reply->ttl_ms, config->ttl_ms);
    if (ttl_ms && config->jitter_ms)
        ttl_ms -= base_thread_random() % base_min(config->jitter_ms + 1, ttl_ms);
    return ttl_ms ? base_after(view->now_ms, ttl_ms) : BASE_NEVER;
}

void core_make_entry(const struct core_view *view, tierce_key key, const struct base_ticket *ticket,
                     const tierce_reply *reply, bool absent, struct core_entry *entry)
{
    const struct base_cache_config *config = &view->cache->config;
    struct l2_terms *terms = &entry->record.terms;
    terms->position = ticket->position;
    terms->generation = ticket->generation;
    terms->born_ms = ticket->began_ms;
    terms->deadline_ms = terms->expires_ms = deadline_ms(view, reply, absent);
    terms->idle_ttl_ms = absent ? 0 : chosen_ttl_ms(reply->idle_ttl_ms, config->idle_ttl_ms);
    if (terms->idle_ttl_ms)
        terms->expires_ms =
            base_min(terms->deadline_ms, base_after(view->now_ms, terms->idle_ttl_ms));
    terms->keep_ms = absent ? 0 : core_keep_ms(view->cache);
    terms->load_ms = (uint32_t)base_min(view->now_ms - ticket->began_ms, UINT32_MAX);
    terms->flags = (absent ? L2_ABSENT : 0) | (config->l2_policy == BASE_L2_FIFO ? L2_FIFO : 0);

    entry->record.key = key.data;
    entry->record.key_size = key.size;
    entry->record.tags = reply->tags.data;
    entry->record.tags_size = reply->tags.size;
    entry->record.data = absent || !reply->value->size ? "" : reply->value->data;
    entry->record.size = absent ? 0 : reply->value->size;
    entry->in_l1 = entry->in_l2 = TIERCE_UNAVAILABLE;
    entry->key_hash = 0;
    entry->next = NULL;
}

/* ---- Storing ---- */

struct admission {
    const struct core_view *view;
    const struct core_entry *entry;
    bool despite_puts;
};

/* Under the lock that the follower takes to remove the key: either this sees a change's mark, or
 * the follower has yet to apply that change. */
static bool admit(void *arg)
{
    const struct admission *admission = arg;
    const struct core_entry *entry = admission->entry;
    return core_is_current(admission->view, entry->id, &entry->record, admission->despite_puts);
}

static size_t write_extra(const struct core_view *view, const struct l2_record *record,
                          uint64_t deadline_ms, _Atomic uint64_t *extra)
{
    const struct l2_terms *terms = &record->terms;
    bool plain = !terms->idle_ttl_ms && !(terms->flags & L2_ABSENT);
    atomic_init(&extra[CORE_EXTRA_POSITION], terms->position | (plain ? CORE_PLAIN_BIT : 0));
    atomic_init(&extra[CORE_EXTRA_FLAGS], (uint64_t)terms->load_ms << 32 | terms->flags);
    atomic_init(&extra[CORE_EXTRA_DEADLINE_MS], deadline_ms);
    atomic_init(&extra[CORE_EXTRA_IDLE_TTL_MS], terms->idle_ttl_ms);
    atomic_init(&extra[CORE_EXTRA_L2_EXPIRES_MS], terms->expires_ms);
    uint64_t ids[TIERCE_MAX_TAGS];
    size_t count = core_tag_ids(view, record, ids);
    for (size_t i = 0; i < count; i++)
        atomic_init(&extra[CORE_EXTRA_TAGS + i], ids[i]);
    return CORE_EXTRA_TAGS + count;
}

tierce_status core_store_in_l1(const struct core_view *view, const struct core_entry *entry,
                               bool despite_puts)
{
    tierce_cache *cache = view->cache;
    if (view->seat->stand_in)
        return base_fail(TIERCE_UNAVAILABLE,
                         "nothing is cached while the L2 directory cannot be used");
    const struct l2_record *record = &entry->record;
    const struct l2_terms *terms = &record->terms;
    uint64_t limit_ms =
        cache->config.l1_ttl_ms ? base_after(view->now_ms, cache->config.l1_ttl_ms) : BASE_NEVER;
    struct l1_item item = {
        .key = record->key,
        .key_size = record->key_size,
        .data = record->data,
        .size = record->size,
        .born_ms = terms->born_ms,
        .expires_ms = core_pressed_ms(cache, view->now_ms, base_min(terms->expires_ms, limit_ms)),
        .hash = entry->key_hash,
        .stamp = l1_stamp(cache->l1),
    };
    _Atomic uint64_t extra[CORE_EXTRA_TAGS + TIERCE_MAX_TAGS];
    if (record->tags_size || terms->idle_ttl_ms || terms->flags & L2_ABSENT ||
        cache->config.early_refresh || (cache->config.audit_one_in && terms->flags & L2_PUT)) {
        item.extra = extra;
        limit_ms = core_pressed_ms(cache, view->now_ms, base_min(terms->deadline_ms, limit_ms));
        item.extra_count = write_extra(view, record, limit_ms, extra);
    }
    tierce_status status =
        l1_put(cache->l1, &item, admit, &(struct admission){view, entry, despite_puts});
    core_expect_in_l1(cache, base_after(item.expires_ms, terms->keep_ms));
    if (view->l2) /* Every store in L2 is followed by this one. */
        core_expect_in_l2(view->shared, base_after(terms->expires_ms, terms->keep_ms));
    return status;
}

static void store_in_l2(const struct core_view *view, struct core_entry *entries)
{
    if (!core_l2_lock(view->seat))
        return;
    for (struct core_entry *entry = entries; entry; entry = entry->next)
        entry->in_l2 = core_is_current(view, entry->id, &entry->record, false)
                           ? l2_put(view->l2, entry->id, &entry->record)
                           : TIERCE_OVERTAKEN;
    if (!core_l2_commit(view->seat))
        for (struct core_entry *entry = entries; entry; entry = entry->next)
            entry->in_l2 = TIERCE_UNAVAILABLE;
    l2_unlock(view->l2);
}

void core_store_loads(const struct core_view *view, struct core_entry *entries)
{
    if (view->l2 && entries)
        store_in_l2(view, entries);
    for (struct core_entry *entry = entries; entry; entry = entry->next) {
        entry->in_l1 = core_store_in_l1(view, entry, false);
        if (entry->in_l1 == TIERCE_OVERTAKEN)
            core_count(view->cache, loads_discarded, 1);
    }
}

tierce_status core_stored_status(const struct core_entry *entry)
{
    if (entry->in_l1 == TIERCE_OK || entry->in_l2 == TIERCE_OK)
        return TIERCE_OK;
    if (entry->in_l1 == TIERCE_TOO_LARGE)
        return base_fail(TIERCE_TOO_LARGE,
                         "a value of %zu bytes fits neither the cache's max_size nor L2",
                         entry->record.size);
    return entry->in_l1;
}

/* ---- In L1 ---- */

bool core_l1_tags_stand(const struct core_view *view, const struct l1_item *item)
{
    if (item->extra_count <= CORE_EXTRA_TAGS)
        return true;
    uint64_t position = core_l1_position(item);
    if (core_no_tag_changed(view, position))
        return true;
    uint64_t head = host_head(view->host);
    for (size_t i = CORE_EXTRA_TAGS; i < item->extra_count; i++)
        if (host_tag_mark(view->host, item->extra[i]) > position)
            return false;
    if (core_is_retired(view->seat)) /* the entry may be the next seat's */
        return false;
    _Atomic uint64_t *word = &item->extra[CORE_EXTRA_POSITION];
    base_poke(word, head | (base_peek(word) & CORE_PLAIN_BIT));
    return true;
}

uint64_t core_l1_position(const struct l1_item *item)
{
    return item->extra[CORE_EXTRA_POSITION] & ~CORE_PLAIN_BIT;
}

uint64_t core_l1_expires_ms(const struct l1_item *item)
{
    return item->extra_count ? base_min(item->expires_ms, item->extra[CORE_EXTRA_DEADLINE_MS])
                             : item->expires_ms;
}

bool core_l1_is_absent(const struct l1_item *item)
{
    return item->extra_count && item->extra[CORE_EXTRA_FLAGS] & L2_ABSENT;
}

void core_expire_in_l1(tierce_cache *cache, const void *key, size_t key_size, uint64_t at_ms)
{
    l1_expire(cache->l1, key, key_size, at_ms);
    /* A read may push a sliding expiry back at this very moment, but never the deadline. */
    if (!l1_read_begin()) {
        l1_remove(cache->l1, key, key_size, L1_INVALIDATED);
        return;
    }
    struct l1_item item;
    if (l1_find(cache->l1, key, key_size, &item) && item.extra_count &&
        at_ms < item.extra[CORE_EXTRA_DEADLINE_MS])
        item.extra[CORE_EXTRA_DEADLINE_MS] = at_ms;
    l1_read_end();
    core_expect_in_l1(cache, at_ms);
}
