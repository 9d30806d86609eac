/* tierce_explain: the terms of a key's copy, or what the host still knows of its removal.
 *
 * While a void copy is left in a tier, the earliest change that covers it is what removed it. With
 * no copy there is only the latest thing known to cover the key, which may have come and gone
 * since. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "core/entry.h"
#include "core/inspect.h"
#include "core/request.h"
#include "core/text.h"
#include "host/epitaphs.h"
#include "host/journal.h"
#include "host/registry.h"

enum {
    SOFT_EXPIRY_SLACK_MS = 50
};

struct change {
    const char *cause;            /* NULL for none */
    uint64_t time_ms;             /* zero if the ring has overwritten its record */
    uint64_t mark;                /* its place in the journal's order */
    struct host_record_head head; /* of its record, if the kind is not zero */
    char topic[BASE_MAX_TOPIC_SIZE + 1];
    char subject[TIERCE_MAX_TAG_SIZE + 1]; /* a tag, or who cleared the cache */
};

/* ---- Asking the journal ---- */

static const char *cause_of(const struct host_record_head *head)
{
    if (head->kind == HOST_RECORD_TAG)
        return "tag";
    if (head->kind == HOST_RECORD_EXPIRE)
        return "soft_expiry";
    /* A put that L2 did not carry is recorded as an invalidation. */
    return head->kind == HOST_RECORD_PUT || head->flags & HOST_RECORD_OWN_L1 ? "put"
                                                                             : "invalidation";
}

/* The record at a mark. `key`, unless NULL, guards against another with the same id. */
static struct change read_record(const struct core_view *view, enum host_record_kind kind,
                                 uint64_t mark, const tierce_key *key)
{
    uint64_t position = mark - 1;
    if (!mark || position >= host_head(view->host))
        return (struct change){0};
    struct host_record record;
    struct host_record_text text;
    const struct host_record_head *head = &record.head;
    if (!host_read(view->host, &position, &record, &text))
        return (struct change){cause_of(&(struct host_record_head){(uint8_t)kind}), .mark = mark};
    if ((head->kind == HOST_RECORD_TAG) != (kind == HOST_RECORD_TAG) ||
        (key && (head->key_size != key->size || memcmp(record.key, key->data, key->size) != 0)))
        return (struct change){0};
    struct change change = {cause_of(head), head->time_ms, mark, *head};
    memcpy(change.topic, record.topic, head->topic_size);
    if (kind == HOST_RECORD_TAG)
        memcpy(change.subject, record.key, base_min(head->key_size, TIERCE_MAX_TAG_SIZE));
    return change;
}

static struct change last_record(const struct core_view *view, enum host_record_kind kind,
                                 uint64_t id, const tierce_key *key)
{
    return read_record(view, kind, host_own_mark(view->host, kind, id), key);
}

static struct change last_clear(const struct core_view *view)
{
    struct change change = {.time_ms = view->shared->cleared_ms, .mark = view->shared->cleared_at};
    change.cause = change.time_ms ? "clear" : NULL;
    host_last_clear(view->host, view->number, change.subject);
    return change;
}

/* ---- Finding the cause ---- */

struct key_history {
    uint64_t id;
    struct change invalidation, put; /* soft expiry counts as a put */
    const struct change *latest;
};

static void read_history(const struct core_view *view, tierce_key key, struct key_history *history)
{
    uint64_t id = history->id = host_id(view->host, view->number, key.data, key.size);
    history->invalidation = last_record(view, HOST_RECORD_KEY, id, &key);
    history->put = last_record(view, HOST_RECORD_PUT, id, &key);
    history->latest =
        history->put.mark > history->invalidation.mark ? &history->put : &history->invalidation;
}

static void keep_earlier(struct change *first, struct change other)
{
    if (other.cause && (!first->cause || other.time_ms < first->time_ms))
        *first = other;
}

static void blame_tags(const struct core_view *view, const struct core_copy *copy,
                       struct change *first)
{
    const char *name = copy->tags;
    for (size_t i = 0; i < copy->tag_count; i++, name = name ? name + strlen(name) + 1 : NULL) {
        if (host_tag_mark(view->host, copy->tag_ids[i]) <= copy->terms.position)
            continue;
        struct change change = last_record(view, HOST_RECORD_TAG, copy->tag_ids[i], NULL);
        if (name)
            memcpy(change.subject, name, strnlen(name, TIERCE_MAX_TAG_SIZE));
        keep_earlier(first, change);
    }
}

/* A soft expiry sets the deadline just before it makes its record. */
static struct change blame_deadline(uint64_t expires_ms, const struct change *put)
{
    bool on_request = put->head.kind == HOST_RECORD_EXPIRE && put->time_ms >= expires_ms &&
                      put->time_ms <= expires_ms + SOFT_EXPIRY_SLACK_MS;
    return on_request ? *put : (struct change){"expiry", expires_ms};
}

static struct change blame_for_copy(const struct core_view *view, const struct core_copy *copy,
                                    const struct key_history *history)
{
    struct change first = {0};
    const struct l2_terms *terms = &copy->terms;
    if (!copy->stands) {
        /* L1 has already dropped what these two cover. */
        if (copy->tier == TIERCE_TIER_L2 && history->invalidation.mark > terms->position)
            keep_earlier(&first, history->invalidation);
        blame_tags(view, copy, &first);
        if (copy->tier == TIERCE_TIER_L2 && !core_is_same_generation(view, terms->generation))
            keep_earlier(&first, last_clear(view));
    }
    uint64_t lease_end_ms = core_lease_end_ms(view, terms->born_ms);
    if (view->now_ms >= terms->expires_ms)
        keep_earlier(&first, blame_deadline(terms->expires_ms, &history->put));
    else if (copy->stands)
        keep_earlier(&first, (struct change){"lease", lease_end_ms});
    return first;
}

static struct change last_sweep(const struct core_view *view, const struct key_history *history)
{
    struct host_epitaph epitaph;
    if (!host_read_epitaph(view->host, history->id, &epitaph))
        return (struct change){0};
    if (!epitaph.expires_ms)
        return read_record(view, HOST_RECORD_TAG, epitaph.mark, NULL);
    struct change change = blame_deadline(epitaph.expires_ms, &history->put);
    change.mark = epitaph.mark;
    return change;
}

static void keep_later(struct change *last, struct change other)
{
    if (other.cause &&
        (other.mark > last->mark || (other.mark == last->mark && other.time_ms >= last->time_ms)))
        *last = other;
}

static struct change blame_without_copy(const struct core_view *view,
                                        const struct key_history *history)
{
    struct change last = *history->latest;
    /* A put explains nothing if its value was to be found from here. */
    if (history->latest == &history->put
            ? last.head.kind != HOST_RECORD_EXPIRE
            : last.head.flags & HOST_RECORD_OWN_L1 && last.head.author.member == view->host->member)
        last = (struct change){.mark = last.mark};
    keep_later(&last, last_sweep(view, history));
    keep_later(&last, last_clear(view));
    return last;
}

/* ---- Writing ---- */

static void write_text(struct base_buffer *json, const char *name, const char *text)
{
    base_buffer_printf(json, ",\"%s\":", name);
    base_append_quoted(json, text, strlen(text));
}

static void write_number(struct base_buffer *json, const char *name, uint64_t number)
{
    base_buffer_printf(json, ",\"%s\":%" PRIu64, name, number);
}

static void write_flag(struct base_buffer *json, const char *name, bool flag)
{
    base_buffer_printf(json, ",\"%s\":%s", name, flag ? "true" : "false");
}

static uint64_t since_ms(const struct core_view *view, uint64_t time_ms)
{
    return view->now_ms - base_min(time_ms, view->now_ms);
}

static void write_change(struct base_buffer *json, const char *name, const struct core_view *view,
                         const struct change *change)
{
    const char *cause = change->cause ? change->cause : "unknown";
    base_buffer_printf(json, ",\"%s\":{\"cause\":\"%s\"", name, cause);
    if (change->subject[0])
        write_text(json, strcmp(cause, "tag") == 0 ? "tag" : "by", change->subject);
    if (change->topic[0])
        write_text(json, "topic", change->topic);
    if (change->head.flags & HOST_RECORD_REMOTE)
        write_number(json, "sequence", change->head.sequence);
    else if (change->head.kind)
        write_number(json, "pid", change->head.author.pid);
    if (change->time_ms)
        write_number(json, "ago_ms", since_ms(view, change->time_ms));
    base_buffer_printf(json, "}");
}

static void write_tags(struct base_buffer *json, const struct core_copy *copy)
{
    write_number(json, "tag_count", copy->tag_count);
    if (copy->tag_count && !copy->tags)
        return;
    base_buffer_printf(json, ",\"tags\":[");
    const char *name = copy->tags;
    for (size_t i = 0; i < copy->tag_count; i++, name += strlen(name) + 1) {
        base_buffer_printf(json, "%s", i ? "," : "");
        base_append_quoted(json, name, strlen(name));
    }
    base_buffer_printf(json, "]");
}

static void write_copy(struct base_buffer *json, const struct core_view *view,
                       const struct core_copy *copy)
{
    const struct l2_terms *terms = &copy->terms;
    uint64_t lease_end_ms = core_lease_end_ms(view, terms->born_ms);
    uint64_t kept_until_ms =
        base_after(base_min(terms->expires_ms, lease_end_ms), core_keep_ms(view->cache));
    bool absent = terms->flags & L2_ABSENT;
    base_buffer_printf(json, ",\"copy\":{\"tier\":\"l%d\"", copy->tier == TIERCE_TIER_L1 ? 1 : 2);
    write_number(json, "size", copy->size);
    write_flag(json, "not_found", absent);
    write_flag(json, "stale",
               copy->stands && !copy->fresh && !absent && view->now_ms < kept_until_ms);
    write_number(json, "age_ms", since_ms(view, terms->born_ms));
    if (terms->expires_ms < BASE_NEVER)
        base_buffer_printf(json, ",\"ttl_ms\":%" PRId64,
                           (int64_t)terms->expires_ms - (int64_t)view->now_ms);
    if (terms->idle_ttl_ms)
        write_number(json, "idle_ttl_ms", terms->idle_ttl_ms);
    write_tags(json, copy);
    write_text(json, "lease",
               !core_lease_governs(view)     ? "none"
               : view->now_ms < lease_end_ms ? "vouches"
                                             : "lapsed");
    base_buffer_printf(json, "}");
}

static void write_account(struct base_buffer *json, const struct core_view *view, tierce_key key,
                          const struct core_copy *copy)
{
    base_buffer_printf(json, "{\"key\":");
    base_append_quoted(json, key.data, key.size);
    write_text(json, "cache", view->cache->config.name);
    write_flag(json, "cached", copy->fresh);
    if (copy->tier)
        write_copy(json, view, copy);

    struct key_history history;
    read_history(view, key, &history);
    if (!copy->fresh) {
        struct change removal =
            copy->tier ? blame_for_copy(view, copy, &history) : blame_without_copy(view, &history);
        write_change(json, "removed_by", view, &removal);
        write_flag(json, "certain", copy->tier && removal.cause);
    }
    if (history.latest->cause)
        write_change(json, "last_change", view, history.latest);
    base_buffer_printf(json, "}\n");
}

tierce_status tierce_explain(tierce_cache *cache, const void *key, size_t key_size,
                             tierce_value *json)
{
    if (!cache || !json)
        return base_fail(TIERCE_INVALID, "the %s is NULL", cache ? "place for the text" : "cache");
    struct core_view view;
    tierce_status status = core_check_key(key, key_size);
    if (status == TIERCE_OK)
        status = core_see(cache, &view);
    if (status != TIERCE_OK)
        return status;

    char own_key[TIERCE_MAX_KEY_SIZE]; /* since it may lie in *json */
    tierce_key subject = {memcpy(own_key, key_size ? key : "", key_size), key_size};
    struct core_copy copy = {0};
    status = core_inspect(&view, subject, false, &copy);
    if (status == TIERCE_OK || status == TIERCE_NOT_FOUND) {
        struct base_buffer buffer = core_begin_text(json);
        write_account(&buffer, &view, subject, &copy);
        status = core_end_text(json, &buffer);
    }
    base_buffer_free(&copy.text);
    return status;
}
