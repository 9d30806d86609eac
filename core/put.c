/* Puts, alone, in batches and as the end of an update.
 *
 * A put commits to L2 and only then appends its record, both under L2's gate, so that a reader sees
 * the old value or the new one and never neither. Where L2 cannot carry it, its record invalidates
 * the key instead, and the value lives in this process's L1 alone. */
#include "core/put.h"

#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "core/arguments.h"
#include "core/change.h"
#include "core/entry.h"
#include "core/l2_tier.h"

struct put {
    struct base_buffer tags; /* behind the entry's */
    struct core_entry entry;
};

static tierce_status check_change(const tierce_change *change)
{
    if (change->kind == TIERCE_CHANGE_INVALIDATE_TAG)
        return origin_check_tag(change->key.data, change->key.size);
    if (change->kind != TIERCE_CHANGE_PUT && change->kind != TIERCE_CHANGE_INVALIDATE)
        return base_fail(TIERCE_INVALID, "a change has the unknown kind %d", (int)change->kind);
    return core_check_key(change->key.data, change->key.size);
}

static enum host_record_kind invalidation_kind(const tierce_change *change)
{
    return change->kind == TIERCE_CHANGE_INVALIDATE_TAG ? HOST_RECORD_TAG : HOST_RECORD_KEY;
}

/* Free put->tags afterwards, whatever the status. */
static tierce_status prepare(const struct core_view *view, const tierce_change *change,
                             const struct base_ticket *ticket, struct put *put)
{
    tierce_value value; /* a window on the caller's bytes */
    value.data = (char *)change->data;
    value.size = change->size;
    tierce_reply reply = {.value = &value};
    tierce_status status = origin_check_value(change->data, change->size);
    if (status == TIERCE_OK)
        status = origin_reply_options(&reply, change->options);
    tierce_key key = {change->key.size ? change->key.data : "", change->key.size};
    put->entry.id = host_id(view->host, view->number, key.data, key.size);
    core_make_entry(view, key, ticket, &reply, false, &put->entry);
    put->tags = reply.tags;
    return status;
}

/* Under the key's lock, so that no load takes a ticket between the record and the new entry. */
static tierce_status record_locked(const struct core_view *view, struct core_entry *entry)
{
    struct l2_record *record = &entry->record;
    tierce_key key = {record->key, record->key_size};
    bool carried = entry->in_l2 == TIERCE_OK || !view->host->directory;
    struct core_source source = core_local_source(view->cache);
    source.flags |= HOST_RECORD_OWN_L1;
    uint64_t end = core_record(view->seat, view->number,
                               carried ? HOST_RECORD_PUT : HOST_RECORD_KEY, key, &source);
    if (!end)
        return TIERCE_UNAVAILABLE;
    if (!carried)
        record->terms.position = end;
    entry->in_l1 = core_store_in_l1(view, entry, carried);
    if (entry->in_l1 != TIERCE_OK)
        l1_remove(view->cache->l1, key.data, key.size, L1_INVALIDATED);
    /* One that a later change has already overtaken is done too. */
    return entry->in_l1 == TIERCE_OVERTAKEN ? TIERCE_OK : core_stored_status(entry);
}

static tierce_status record_put(const struct core_view *view, struct core_entry *entry)
{
    origin_lock(&view->cache->flights, entry->id);
    tierce_status status = record_locked(view, entry);
    origin_unlock(&view->cache->flights, entry->id);
    return status;
}

static void keep_first(tierce_status *first, tierce_status status)
{
    if (*first == TIERCE_OK)
        *first = status;
}

/* ---- Batches ---- */

/* Makes one change. A put that went into L2's open transaction, which `carry` allows, is left for
 * the caller to record, and says so in put->entry.in_l2. */
static tierce_status begin_change(const struct core_view *view, const tierce_change *change,
                                  bool carry, struct put *put)
{
    *put = (struct put){.entry.in_l2 = TIERCE_UNAVAILABLE};
    tierce_status status = check_change(change);
    if (status != TIERCE_OK)
        return status;
    if (change->kind == TIERCE_CHANGE_PUT) {
        struct base_ticket ticket = core_ticket(view);
        status = prepare(view, change, &ticket, put);
        put->entry.record.terms.flags |= L2_PUT;
        if (status == TIERCE_OK && change->options && change->options->ticket)
            status =
                base_fail(TIERCE_INVALID, "a put with a ticket cannot be part of tierce_apply");
        if (status == TIERCE_OK && carry)
            put->entry.in_l2 = l2_put(view->l2, put->entry.id, &put->entry.record);
        if (status == TIERCE_OK)
            return put->entry.in_l2 == TIERCE_OK ? TIERCE_OK : record_put(view, &put->entry);
    }
    struct core_source source = core_local_source(view->cache);
    core_record(view->seat, view->number, invalidation_kind(change), change->key, &source);
    core_follow_journal(view->seat); /* now, or it would take a later put's entry with it */
    return status;
}

/* False if the transaction failed, and the changes must be made again without it. */
static bool apply_through_l2(const struct core_view *view, const tierce_change *changes,
                             size_t count, struct put *puts, tierce_status *status)
{
    if (!view->l2 || !core_l2_lock(view->seat))
        return false;
    tierce_status first = TIERCE_OK;
    for (size_t i = 0; i < count; i++)
        keep_first(&first, begin_change(view, &changes[i], true, &puts[i]));
    bool committed = core_l2_commit(view->seat);
    for (size_t i = 0; i < count; i++) {
        if (committed && puts[i].entry.in_l2 == TIERCE_OK)
            keep_first(&first, record_put(view, &puts[i].entry));
        base_buffer_free(&puts[i].tags);
    }
    l2_unlock(view->l2);
    if (committed)
        *status = first;
    return committed;
}

static tierce_status apply_run(const struct core_view *view, const tierce_change *changes,
                               size_t count)
{
    tierce_status status = TIERCE_OK;
    bool any_put = false;
    for (size_t i = 0; i < count; i++)
        any_put |= changes[i].kind == TIERCE_CHANGE_PUT;
    struct put one;
    if (any_put && view->l2) {
        struct put *puts = count == 1 ? &one : malloc(count * sizeof *puts);
        bool done = puts && apply_through_l2(view, changes, count, puts, &status);
        if (puts != &one)
            free(puts);
        if (done)
            return status;
    }
    for (size_t i = 0; i < count; i++) {
        keep_first(&status, begin_change(view, &changes[i], false, &one));
        base_buffer_free(&one.tags);
    }
    return status;
}

/* How many changes to make at once: few enough for the ring, for those who want L2's gate, and for
 * the marks, since a bucket that they overflow voids the puts before them. */
static size_t run_length(const struct core_view *view, const tierce_change *changes, size_t count)
{
    const struct host_identity *identity = &view->host->control->identity;
    uint64_t journal_bytes = 0, value_bytes = 0;
    size_t length = 0;
    for (; length < count && journal_bytes < identity->ring_bytes / 64 &&
           value_bytes < identity->ring_bytes;
         length++) {
        journal_bytes += sizeof(struct host_record_head) + changes[length].key.size;
        value_bytes += changes[length].kind == TIERCE_CHANGE_PUT ? changes[length].size : 0;
    }
    return length;
}

tierce_status tierce_apply(tierce_cache *cache, const tierce_change *changes, size_t count)
{
    if (!cache || (count && !changes))
        return base_fail(TIERCE_INVALID, "the %s is NULL", cache ? "list of changes" : "cache");
    struct core_source source = core_local_source(cache);
    tierce_status first = TIERCE_OK;
    for (size_t done = 0; done < count;) {
        struct core_view view;
        tierce_status status = core_see_for_change(cache, &view);
        if (status != TIERCE_OK)
            return status;
        size_t length = run_length(&view, changes + done, count - done);
        status = apply_run(&view, changes + done, length);
        if (core_announce(view.seat, &source)) {
            keep_first(&first, status);
            done += length;
            core_pace(view.seat);
        }
    }
    return first;
}

/* ---- One put ---- */

static tierce_status put_as_load(tierce_cache *cache, const tierce_change *change)
{
    const uint64_t *words = change->options->ticket->ticket;
    struct base_ticket ticket;
    memcpy(&ticket, words, sizeof ticket);
    if (!ticket.generation)
        return base_fail(TIERCE_INVALID, "the put's ticket did not come from a miss");
    struct core_view view;
    tierce_status status = check_change(change);
    if (status == TIERCE_OK)
        status = core_see(cache, &view);
    if (status != TIERCE_OK)
        return status;

    struct put put;
    status = prepare(&view, change, &ticket, &put);
    if (status == TIERCE_OK && put.entry.id != words[3] &&
        core_is_same_generation(&view, ticket.generation))
        status = base_fail(TIERCE_INVALID, "the put's ticket is for another key");
    if (status == TIERCE_OK) {
        core_store_loads(&view, &put.entry);
        status = core_stored_status(&put.entry);
    }
    base_buffer_free(&put.tags);
    if (status == TIERCE_OVERTAKEN)
        base_set_error("cache %s: the key has changed since the miss", cache->config.name);
    return status;
}

tierce_status tierce_put(tierce_cache *cache, const void *key, size_t key_size, const void *data,
                         size_t size, const tierce_put_options *options)
{
    tierce_change change = {TIERCE_CHANGE_PUT, {key, key_size}, data, size, options};
    return cache && options && options->ticket ? put_as_load(cache, &change)
                                               : tierce_apply(cache, &change, 1);
}

tierce_status core_put_if_unchanged(const struct core_view *view, struct core_entry *entry,
                                    const struct base_ticket *ticket)
{
    /* Puts are held off by L2's gate, or in a host of one process by the key's lock. */
    if (view->host->directory && !core_l2_lock(view->seat))
        return core_is_retired(view->seat) ? TIERCE_OVERTAKEN
                                           : base_fail(TIERCE_UNAVAILABLE, "L2 cannot be written");
    origin_lock(&view->cache->flights, entry->id);
    tierce_status status =
        core_ticket_stands(view, entry->id, ticket) ? TIERCE_OK : TIERCE_OVERTAKEN;
    if (status == TIERCE_OK && view->l2) {
        status = l2_put(view->l2, entry->id, &entry->record);
        if (!core_l2_commit(view->seat))
            status = TIERCE_UNAVAILABLE;
        entry->in_l2 = status;
    }
    if (status == TIERCE_OK)
        status = record_locked(view, entry);
    origin_unlock(&view->cache->flights, entry->id);
    if (view->l2)
        l2_unlock(view->l2);

    struct core_source source = core_local_source(view->cache);
    if (status != TIERCE_OVERTAKEN && !core_announce(view->seat, &source))
        return TIERCE_OVERTAKEN;
    core_pace(view->seat);
    return status;
}
