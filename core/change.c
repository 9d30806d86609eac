#include "core/change.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/status.h"
#include "core/arguments.h"
#include "core/l2_tier.h"
#include "core/sweep.h"
#include "host/outbox.h"
#include "host/registry.h"
#include "host/relay.h"
#include "origin/reply.h"

enum {
    OUTBOX_PATIENCE_MS = 50
};

struct core_source core_local_source(const tierce_cache *cache)
{
    return (struct core_source){cache->config.scope == BASE_SCOPE_FLEET ? HOST_RECORD_OUTGOING : 0};
}

static void clear(struct core_seat *seat, unsigned cache, const struct core_source *source,
                  const char *cause)
{
    /* The debt first: if this process dies between the two, the other hosts still clear. */
    if (source->flags & HOST_RECORD_OUTGOING)
        host_owe_clear(&seat->host, cache);
    host_clear_cache(&seat->host, cache, cause);
}

void core_clear(struct core_seat *seat, unsigned cache, const struct core_source *source)
{
    char cause[HOST_CAUSE_WORDS * 8];
    int topic_size = (int)base_min(source->topic_size, 80);
    if (source->topic && source->flags & HOST_RECORD_REMOTE)
        snprintf(cause, sizeof cause, "the event %.*s, at sequence %" PRIu64, topic_size,
                 source->topic, source->sequence);
    else if (source->topic)
        snprintf(cause, sizeof cause, "the event %.*s, from process %" PRIu32, topic_size,
                 source->topic, seat->host.pid);
    else if (source->flags & HOST_RECORD_REMOTE)
        snprintf(cause, sizeof cause, "another host, at sequence %" PRIu64, source->sequence);
    else
        snprintf(cause, sizeof cause, "process %" PRIu32, seat->host.pid);
    clear(seat, cache, source, cause);
}

uint64_t core_record(struct core_seat *seat, unsigned cache, enum host_record_kind kind,
                     tierce_key key, const struct core_source *source)
{
    struct host *host = &seat->host;
    struct host_record record = {
        .head = {.kind = (uint8_t)kind,
                 .flags = (uint8_t)source->flags,
                 .cache = (uint8_t)cache,
                 .topic_size = (uint8_t)source->topic_size,
                 .key_size = (uint32_t)key.size,
                 .id = host_id(host, cache, key.data, key.size),
                 .time_ms = base_now_ms(),
                 .author = {host->member, host->pid}},
        .key = key.data,
        .topic = source->topic,
    };
    if (source->flags & HOST_RECORD_REMOTE)
        record.head.sequence = source->sequence;
    uint64_t end = host_append(host, &record);
    if (!end) {
        base_set_error("a stopped process holds the journal, so each change clears its cache");
        core_l2_fault(seat);
        clear(seat, cache, source, "a change made while the journal was blocked");
    }
    return end;
}

static bool expire_in_l2(struct core_seat *seat, uint64_t id)
{
    struct l2_terms terms;
    tierce_status status = l2_get_terms(seat->l2, id, &terms);
    if (status == TIERCE_OK) {
        terms.deadline_ms = terms.expires_ms = base_min(terms.expires_ms, base_now_ms());
        status = l2_set_terms(seat->l2, id, &terms);
    }
    return core_l2_commit(seat) && (status == TIERCE_OK || status == TIERCE_NOT_FOUND);
}

void core_record_expiry(struct core_seat *seat, unsigned cache, tierce_key key,
                        const struct core_source *source)
{
    bool locked = core_l2_lock(seat);
    bool soft = !seat->host.directory ||
                (locked && expire_in_l2(seat, host_id(&seat->host, cache, key.data, key.size)));
    core_expect_in_l2(&seat->host.control->caches[cache], base_now_ms());
    core_record(seat, cache, soft ? HOST_RECORD_EXPIRE : HOST_RECORD_KEY, key, source);
    if (locked)
        l2_unlock(seat->l2);
}

bool core_announce(struct core_seat *seat, const struct core_source *source)
{
    host_pulse(&seat->host);
    if (source->flags & HOST_RECORD_OUTGOING)
        host_wake_relay(&seat->host);
    return !core_is_retired(seat);
}

/* A burst would otherwise lap the relay, and cost every host the whole cache. A relay that makes no
 * headway is waited for once. */
static void await_outbox(struct core_seat *seat)
{
    struct host_control *control = seat->host.control;
    uint64_t sent = control->sent, until_ms = base_real_ms() + OUTBOX_PATIENCE_MS;
    if (control->outgoing_end <= sent || sent + 1 == seat->outbox_stalled_at)
        return;
    while (control->sent == sent && base_real_ms() < until_ms)
        usleep(100);
    seat->outbox_stalled_at = sent + 1;
}

void core_pace(struct core_seat *seat)
{
    struct host_control *control = seat->host.control;
    uint64_t ring_bytes = control->identity.ring_bytes, head = host_head(&seat->host);
    if (seat->l2 && head > control->settled + ring_bytes / 8)
        core_l2_settle(seat);
    if (head > seat->followed + ring_bytes / 4)
        core_follow_journal(seat);
    if (head > control->sent + ring_bytes / 2 && seat->handle->bus && !control->broker_silent)
        await_outbox(seat);
}

/* ---- The calls ---- */

/* For a checked key or tag. A `kind` of zero clears the cache. */
static tierce_status invalidate(tierce_cache *cache, enum host_record_kind kind, tierce_key key)
{
    if (!cache)
        return base_fail(TIERCE_INVALID, "the cache is NULL");
    struct core_source source = core_local_source(cache);
    struct core_seat *seat;
    do {
        tierce_status status = core_seat_for_change(cache->handle, &seat);
        if (status != TIERCE_OK)
            return status;
        unsigned number = seat->numbers[cache->index];
        if (!kind)
            core_clear(seat, number, &source);
        else if (kind == HOST_RECORD_EXPIRE)
            core_record_expiry(seat, number, key, &source);
        else
            core_record(seat, number, kind, key, &source);
    } while (!core_announce(seat, &source));
    core_pace(seat);
    return TIERCE_OK;
}

static tierce_status change_key(tierce_cache *cache, enum host_record_kind kind, const void *key,
                                size_t key_size)
{
    tierce_status status = core_check_key(key, key_size);
    return status == TIERCE_OK ? invalidate(cache, kind, (tierce_key){key, key_size}) : status;
}

tierce_status tierce_invalidate(tierce_cache *cache, const void *key, size_t key_size)
{
    return change_key(cache, HOST_RECORD_KEY, key, key_size);
}

tierce_status tierce_expire(tierce_cache *cache, const void *key, size_t key_size)
{
    return change_key(cache, HOST_RECORD_EXPIRE, key, key_size);
}

tierce_status tierce_invalidate_tag(tierce_cache *cache, const char *tag)
{
    tierce_key key = {tag, tag ? strlen(tag) : 0};
    tierce_status status = origin_check_tag(tag, key.size);
    return status == TIERCE_OK ? invalidate(cache, HOST_RECORD_TAG, key) : status;
}

tierce_status tierce_clear(tierce_cache *cache)
{
    return invalidate(cache, 0, (tierce_key){0});
}
