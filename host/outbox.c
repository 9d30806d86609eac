#include "host/outbox.h"

#include <string.h>

#include "base/clock.h"
#include "host/journal.h"
#include "host/registry.h"
#include "host/relay.h"

static bool owes_clear(const struct host_cache *cache)
{
    return cache->clears_paid < cache->clears_owed;
}

void host_owe_clear(struct host *host, unsigned cache)
{
    struct host_cache *debtor = &host->control->caches[cache];
    if (!owes_clear(debtor))
        debtor->owed_since_ms = base_now_ms();
    debtor->clears_owed++;
    host_wake_relay(host);
}

void host_write_off_outbox(struct host *host)
{
    struct host_control *control = host->control;
    uint64_t head = host_head(host);
    for (unsigned cache = 1; cache <= control->cache_count; cache++)
        if (control->caches[cache].outgoing_end > control->sent)
            host_owe_clear(host, cache);
    base_raise(&control->sent, head);
}

uint64_t host_outbox_age_ms(const struct host *host)
{
    const struct host_control *control = host->control;
    uint64_t now_ms = base_now_ms(), oldest_ms = now_ms, position = control->sent;
    struct host_record record;
    if (position < base_min(control->outgoing_end, host_head(host)))
        oldest_ms =
            host_read(host, &position, &record, NULL) ? record.head.time_ms : control->synced_ms;
    for (unsigned cache = 1; cache <= control->cache_count; cache++)
        if (owes_clear(&control->caches[cache]))
            oldest_ms = base_min(oldest_ms, control->caches[cache].owed_since_ms);
    return now_ms - base_min(oldest_ms, now_ms);
}

void host_outbox_set_goal(const struct host *host, struct host_outbox_goal *goal)
{
    goal->position = base_min(host->control->outgoing_end, host_head(host));
    goal->records_sent = false;
}

bool host_outbox_reached(const struct host *host, struct host_outbox_goal *goal)
{
    const struct host_control *control = host->control;
    if (control->sent < goal->position)
        return false;
    /* The clears are counted only now, since the records may have been written off as some. */
    unsigned count = control->cache_count;
    if (!goal->records_sent)
        for (unsigned cache = 1; cache <= BASE_MAX_CACHES; cache++)
            goal->clears[cache] = cache <= count ? control->caches[cache].clears_owed : 0;
    goal->records_sent = true;
    for (unsigned cache = 1; cache <= count; cache++)
        if (control->caches[cache].clears_paid < goal->clears[cache])
            return false;
    return true;
}

void host_debts_list(const struct host *host, struct host_debts *debts)
{
    const struct host_control *control = host->control;
    debts->count = 0;
    for (unsigned number = 1; number <= control->cache_count; number++) {
        const struct host_cache *cache = &control->caches[number];
        if (cache->outgoing_end > control->sent || owes_clear(cache))
            memcpy(debts->names[debts->count++], cache->name, sizeof cache->name);
    }
}

void host_debts_assume(struct host *host, const struct host_debts *debts)
{
    for (unsigned i = 0; i < debts->count; i++) {
        unsigned cache;
        if (host_add_cache(host, debts->names[i], true, &cache) == TIERCE_OK)
            host_owe_clear(host, cache);
    }
}

void host_debts_hand_over(struct host *from, struct host *to)
{
    struct host_control *control = from->control;
    struct host_debts debts;
    host_debts_list(from, &debts);
    host_debts_assume(to, &debts);
    base_raise(&control->sent, control->outgoing_end);
    for (unsigned cache = 1; cache <= control->cache_count; cache++)
        base_raise(&control->caches[cache].clears_paid, control->caches[cache].clears_owed);
}
