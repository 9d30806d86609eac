/* A get from start to finish, for all but the plain L1 hit of hit.c. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/status.h"
#include "core/request.h"
#include "l1/l1.h"

enum {
    KEYS_PER_BATCH = 16384
};

static const tierce_get_options default_options;

void tierce_value_free(tierce_value *value)
{
    if (!value)
        return;
    core_reset_value(value);
    free(value->data);
    *value = (tierce_value){0};
}

BASE_INLINE void prepare(struct core_request *request, tierce_key key,
                         const tierce_get_options *options, tierce_value *value)
{
    core_reset_value(value);
    request->key = (tierce_key){key.size ? key.data : "", key.size};
    request->value = value;
    request->options = options ? options : &default_options;
    request->born_since_ms = request->deadline_ms = 0;
    request->counted = true;
    request->saw_entry = request->batched = request->warming = false;
    request->status = core_check_key(key.data, key.size);
}

BASE_INLINE tierce_status begin_at(uint64_t now_ms, struct core_request *request,
                                   tierce_cache *cache, tierce_key key,
                                   const tierce_get_options *options, tierce_value *value)
{
    if (!cache || !value)
        return base_fail(TIERCE_INVALID, "the %s is NULL", cache ? "value" : "cache");
    prepare(request, key, options, value);
    return request->status == TIERCE_OK ? core_see_at(cache, now_ms, &request->view)
                                        : request->status;
}

tierce_status core_begin_request(struct core_request *request, tierce_cache *cache, tierce_key key,
                                 const tierce_get_options *options, tierce_value *value)
{
    return begin_at(base_now_ms(), request, cache, key, options, value);
}

static bool can_load(const struct core_request *request)
{
    return !request->options->peek && (request->options->load || request->view.cache->origin);
}

/* True if the tiers answered the request. */
BASE_INLINE bool get_cached(struct core_request *request, bool not_in_l1)
{
    tierce_cache *cache = request->view.cache;
    /* A stale value needs a refresh behind it, and only the cache's own origin outlives the get. */
    uint64_t grace_ms = cache->config.stale_while_revalidate_ms;
    if (grace_ms && (request->options->load || !can_load(request)))
        grace_ms = 0;
    if (!(not_in_l1 ? core_look_further(request, grace_ms) : core_look(request, grace_ms))) {
        core_count(cache, misses, 1);
        request->counted = false;
        return false;
    }
    if (request->value->stale)
        core_count(cache, stale_hits, 1);
    if (request->status == TIERCE_OK && (request->value->stale || !cache->plain) &&
        can_load(request))
        core_consider_refresh(request);
    if (cache->config.audit_one_in && !request->options->load && can_load(request))
        core_consider_audit(request);
    return true;
}

/* The second look makes sure that no put was under way unseen when the ticket was taken. */
static void leave_ticket(struct core_request *request)
{
    struct origin_flights *flights = &request->view.cache->flights;
    origin_lock(flights, request->id);
    struct base_ticket ticket = core_ticket(&request->view);
    origin_unlock(flights, request->id);
    if (core_look(request, 0))
        return;
    request->status = TIERCE_NOT_FOUND;
    memcpy(request->value->ticket, &ticket, sizeof ticket);
    request->value->ticket[3] = request->id;
}

/* After a failed load: stale-if-error, or an empty value. */
BASE_INLINE void fall_back(struct core_request *request)
{
    tierce_status failure = request->status;
    if (failure == TIERCE_OK)
        return;
    tierce_cache *cache = request->view.cache;
    core_reset_value(request->value);
    if (failure == TIERCE_NOT_FOUND || !cache->config.stale_if_error_ms)
        return;
    /* Looked for afresh, since it may have been invalidated while the origin was failing. */
    if (core_see(cache, &request->view) != TIERCE_OK ||
        !core_look(request, cache->config.stale_if_error_ms))
        request->status = failure;
    else if (request->value->stale)
        core_count(cache, stale_hits, 1);
}

BASE_INLINE void get_missing(struct core_request *request)
{
    if (!can_load(request)) {
        leave_ticket(request);
        return;
    }
    core_load(request);
    fall_back(request);
}

tierce_status core_get(tierce_cache *cache, const void *key, size_t key_size,
                       const tierce_get_options *options, tierce_value *value,
                       struct core_glance glance)
{
    /* The key may be the last result in the same value, which the get will overwrite. */
    char copy[TIERCE_MAX_KEY_SIZE];
    if (value && (uintptr_t)key - (uintptr_t)value->data < value->size && key_size <= sizeof copy)
        key = memcpy(copy, key, key_size);

    struct core_request request;
    tierce_status status =
        begin_at(glance.now_ms, &request, cache, (tierce_key){key, key_size}, options, value);
    if (status != TIERCE_OK)
        return status;
    if (get_cached(&request, glance.not_in_l1))
        return request.status;
    struct core_shard *shard = core_enter(cache);
    get_missing(&request);
    core_leave(cache, shard);
    return request.status;
}

/* ---- Many keys ---- */

static tierce_status get_batch(tierce_cache *cache, const tierce_key *keys, size_t count,
                               tierce_value *values, tierce_status *statuses)
{
    struct core_view view;
    tierce_status status = core_see(cache, &view);
    const struct core_origin *origin = cache->origin;
    struct core_request *missing = NULL;
    size_t missing_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (statuses[i] == TIERCE_OK)
            continue;
        struct core_request request;
        prepare(&request, keys[i], NULL, &values[i]);
        request.view = view;
        if (status != TIERCE_OK) {
            request.status = status;
        } else if (request.status == TIERCE_OK && !get_cached(&request, false)) {
            if (!origin || !origin->load_many) {
                get_missing(&request);
                status = core_see(cache, &view);
            } else if (missing || (missing = malloc((count - i) * sizeof *missing))) {
                missing[missing_count++] = request;
            } else {
                request.status = base_no_memory();
            }
        }
        statuses[i] = request.status;
    }

    if (missing_count)
        core_load_many(missing, missing_count);
    for (size_t i = 0; i < missing_count; i++) {
        fall_back(&missing[i]);
        statuses[missing[i].value - values] = missing[i].status;
    }
    free(missing);
    for (size_t i = 0; i < count; i++)
        if (statuses[i] != TIERCE_OK && statuses[i] != TIERCE_NOT_FOUND)
            return statuses[i];
    return TIERCE_OK;
}

tierce_status core_get_many(tierce_cache *cache, const tierce_key *keys, size_t count,
                            tierce_value *values, tierce_status *statuses)
{
    struct core_shard *shard = core_enter(cache);
    tierce_status first = TIERCE_OK;
    for (size_t at = 0; at < count; at += KEYS_PER_BATCH) {
        tierce_status status = get_batch(cache, keys + at, base_min(count - at, KEYS_PER_BATCH),
                                         values + at, statuses + at);
        first = first == TIERCE_OK ? status : first;
    }
    core_leave(cache, shard);
    return first;
}
