/* Answers a miss with one load for the whole host. A thread first *boards* its process's flight
 * for the key, or starts one; the thread that started it *claims* the key among the processes; the
 * one with the claim takes a permit and calls the origin. Everybody else waits, but only for a load
 * that nothing has overtaken by the time they arrive. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/status.h"
#include "core/entry.h"
#include "core/request.h"
#include "host/loads.h"
#include "l1/l1.h"

enum {
    QUICK_LOAD_US = 5,
    TIME_ONE_QUICK_LOAD_IN = 32
};

struct load {
    struct core_request *request;
    struct origin_flight flight;
    struct host_claim_view claim;
    uint64_t key_hash; /* L1's */
    tierce_reply reply;
    struct core_entry entry;
};

enum step {
    ANSWERED,
    LEAD,  /* this thread has the flight */
    AGAIN, /* start over, from L1 */
    ALONE  /* start over, and do not wait for other processes */
};

/* ---- Waiting ---- */

static uint64_t deadline_ms(struct core_request *request)
{
    if (!request->deadline_ms) {
        uint64_t wait_ms = 2 * request->view.cache->config.load_timeout_ms;
        if (request->options->timeout_ms)
            wait_ms = base_min(wait_ms, request->options->timeout_ms);
        request->deadline_ms = base_after(base_real_ms(), wait_ms);
    }
    return request->deadline_ms;
}

BASE_RARE static enum step give_up(struct core_request *request, const char *reason)
{
    tierce_cache *cache = request->view.cache;
    core_count(cache, load_timeouts, 1);
    request->status =
        base_fail(TIERCE_TIMEOUT, "cache %s: timed out %s", cache->config.name, reason);
    return ANSWERED;
}

/* A stand-in cannot see the changes of its host's other processes. */
static bool may_join(void *arg, const struct base_ticket *ticket)
{
    const struct core_request *request = arg;
    const struct core_view *view = &request->view;
    return !view->seat->stand_in && core_ticket_stands(view, request->id, ticket) &&
           view->now_ms < core_lease_end_ms(view, ticket->began_ms);
}

static bool is_overdue(const struct core_view *view, struct origin_flight *flight)
{
    uint64_t now_ms = base_real_ms();
    if (!flight->deadline_ms) {
        uint64_t end_ms = base_after(flight->ticket.began_ms, view->cache->config.load_timeout_ms);
        flight->deadline_ms = base_after(now_ms, end_ms - base_min(end_ms, view->now_ms));
    }
    return now_ms >= flight->deadline_ms;
}

/* Under the key's lock, which it releases unless it returns LEAD: `other` is of no use then. */
BASE_RARE static enum step meet(struct load *load, struct origin_flight *other, bool may_wait)
{
    struct core_request *request = load->request;
    const struct core_view *view = &request->view;
    struct origin_flights *flights = &view->cache->flights;
    bool own = other->thread == load->flight.thread;
    if (!own && (!may_join(request, &other->ticket) || is_overdue(view, other)))
        return LEAD;
    if (own || !may_wait) {
        origin_unlock(flights, request->id);
        if (!may_wait)
            return AGAIN;
        request->status =
            base_fail(TIERCE_INVALID, "cache %s: the origin asked for the key that it is loading",
                      view->cache->config.name);
        return ANSWERED;
    }
    uint64_t until_ms = base_min(other->deadline_ms, deadline_ms(request));
    return origin_wait(flights, other, until_ms, request->value, &request->status) ? ANSWERED
                                                                                   : AGAIN;
}

BASE_INLINE enum step board(struct load *load, bool may_wait)
{
    const struct core_request *request = load->request;
    struct origin_flights *flights = &request->view.cache->flights;
    uint64_t id = request->id;
    load->flight =
        (struct origin_flight){.id = id, .key = request->key, .thread = base_thread()->number};
    load->claim.claim = NULL;
    load->key_hash = l1_prepare_put(request->view.cache->l1, request->key.data, request->key.size);

    origin_lock(flights, id);
    struct origin_flight *other = origin_find(flights, &load->flight);
    enum step step = other ? meet(load, other, may_wait) : LEAD;
    if (step == LEAD) {
        load->flight.ticket = core_ticket(&request->view);
        origin_take_off(flights, &load->flight);
        origin_unlock(flights, id);
    }
    return step;
}

/* Ends the flight and the claim with no result, so that their waiters look again. */
BASE_RARE static enum step abandon(struct load *load, enum step step)
{
    host_release_claim(&load->claim, HOST_LOOK_AGAIN);
    origin_land(&load->request->view.cache->flights, &load->flight, TIERCE_OK, NULL);
    return step;
}

/* Each thread waits on the claim itself, having checked its ticket for itself. */
BASE_RARE static enum step await_other_process(struct load *load,
                                               const struct host_claim_view *claim)
{
    struct core_request *request = load->request;
    switch (host_await_claim(request->view.host, claim, deadline_ms(request))) {
    case HOST_NOT_FOUND:
        request->status = TIERCE_NOT_FOUND;
        return ANSWERED;
    case HOST_FAILED:
        request->status =
            base_fail(TIERCE_ORIGIN_FAILED,
                      "cache %s: the origin failed in the process that was loading the key",
                      request->view.cache->config.name);
        return ANSWERED;
    case HOST_NOT_CARRIED:
        return ALONE;
    default:
        return AGAIN;
    }
}

/* With the flight in hand. The last look comes after the ticket and the claim, so that no load or
 * put can have finished unseen in between. */
BASE_INLINE enum step claim(struct load *load, bool alone, bool may_wait)
{
    struct core_request *request = load->request;
    const struct core_view *view = &request->view;
    struct host_claim_view claim = {0};
    if (view->l2 && !alone &&
        !host_claim(view->host, request->id, &load->flight.ticket,
                    view->cache->config.load_timeout_ms, may_join, request, &claim)) {
        abandon(load, AGAIN);
        return may_wait ? await_other_process(load, &claim) : AGAIN;
    }
    load->claim = claim;
    bool found = (!l1_lacks(view->cache->l1, load->key_hash) && core_look_in_l1(request, 0)) ||
                 (view->l2 && core_look_in_l2(request, 0));
    return found ? abandon(load, ANSWERED) : LEAD;
}

BASE_INLINE _Atomic uint32_t *try_for_permit(const struct core_view *view, bool reclaim)
{
    return host_take_permit(view->host, view->number, (unsigned)view->cache->config.max_loads,
                            base_thread()->number + 5 * view->host->member, reclaim);
}

/* NULL if none comes in time. */
BASE_RARE static _Atomic uint32_t *await_permit(struct core_request *request)
{
    const struct core_view *view = &request->view;
    uint64_t until_ms = base_min(deadline_ms(request),
                                 base_after(base_real_ms(), view->cache->config.load_timeout_ms));
    for (unsigned pause_us = 0;;) {
        base_back_off(&pause_us);
        _Atomic uint32_t *permit = try_for_permit(view, true);
        if (permit || base_real_ms() >= until_ms)
            return permit;
    }
}

/* A load inside another's callback needs none, or a full cap could wait on itself. */
BASE_INLINE bool take_permit(struct core_request *request, _Atomic uint32_t **permit)
{
    *permit = NULL;
    return base_thread()->loading || (*permit = try_for_permit(&request->view, false)) ||
           (*permit = await_permit(request));
}

/* ---- Calling the origin ---- */

/* Leaves each request's status, and hands back the permit, if there is one. */
BASE_INLINE void ask(struct load *loads, size_t count, tierce_key *keys, tierce_reply **replies,
                     _Atomic uint32_t *permit)
{
    struct core_request *first = loads->request;
    const struct core_origin *origin = first->view.cache->origin;
    for (size_t i = 0; i < count; i++) {
        loads[i].reply = (tierce_reply){.value = loads[i].request->value};
        keys[i] = loads[i].request->key;
        replies[i] = &loads[i].reply;
    }
    bool singly = first->options->load || !origin->load_many || (origin->load && !first->batched);
    tierce_status returned;
    base_thread()->loading++;
    if (first->options->load)
        returned = first->options->load(first->options->arg, keys->data, keys->size, *replies);
    else if (singly)
        returned = origin->load(origin->arg, keys->data, keys->size, *replies);
    else
        returned = origin->load_many(origin->many_arg, keys, replies, count);
    base_thread()->loading--;
    if (permit)
        host_return_permit(first->view.host, permit);
    for (size_t i = 0; i < count; i++)
        loads[i].request->status = origin_reply_status(replies[i], returned, singly);
}

tierce_status core_ask_origin(const struct core_view *view, tierce_key key, tierce_value *value)
{
    _Atomic uint32_t *permit = try_for_permit(view, false);
    if (!permit)
        return TIERCE_UNAVAILABLE;
    struct core_request request = {*view, key, .value = value, .options = &(tierce_get_options){0}};
    struct load load = {&request};
    ask(&load, 1, &(tierce_key){0}, &(tierce_reply *){0}, permit);
    base_buffer_free(&load.reply.tags);
    return request.status;
}

BASE_INLINE void count_loads(tierce_cache *cache, size_t count, uint64_t took_us)
{
    unsigned bucket = 0;
    for (uint64_t bound_us = BASE_FIRST_BUCKET_US;
         took_us > bound_us && bucket + 1 < BASE_LOAD_BUCKETS; bound_us *= 4)
        bucket++;
    core_count(cache, load_bucket + bucket, count);
    if (took_us)
        core_count(cache, load_time_us, took_us * count);
    if (cache->loads_are_quick != (took_us < QUICK_LOAD_US))
        cache->loads_are_quick = took_us < QUICK_LOAD_US;
}

BASE_INLINE void finish(struct load *load)
{
    struct core_request *request = load->request;
    tierce_status status = request->status;
    enum host_outcome outcome = HOST_FAILED;
    if (status == TIERCE_OK)
        outcome = load->entry.in_l2 == TIERCE_OK || load->entry.in_l2 == TIERCE_OVERTAKEN
                      ? HOST_LOOK_AGAIN
                      : HOST_NOT_CARRIED;
    else if (status == TIERCE_NOT_FOUND)
        outcome = HOST_NOT_FOUND;
    host_release_claim(&load->claim, outcome);
    origin_land(&request->view.cache->flights, &load->flight, status, request->value);
    if (load->reply.tags.data)
        base_buffer_free(&load->reply.tags);
}

/* Completes the request's answer. True if it also made an entry to store. */
BASE_INLINE bool conclude(const struct core_view *view, struct load *load)
{
    struct core_request *request = load->request;
    const tierce_reply *reply = &load->reply;
    tierce_status status = request->status;
    request->value->tier = TIERCE_TIER_ORIGIN;
    request->value->age_ms = view->now_ms - load->flight.ticket.began_ms;
    if (status != TIERCE_OK && status != TIERCE_NOT_FOUND) {
        core_count(view->cache, load_errors, 1);
        return false;
    }
    /* "Not found" with no TTL is stored only to displace an older value. */
    bool absent = status == TIERCE_NOT_FOUND;
    if (absent && !view->cache->config.not_found_ttl_ms && !reply->ttl_ms && !request->saw_entry)
        return false;
    load->entry.id = request->id;
    core_make_entry(view, request->key, &load->flight.ticket, reply, absent, &load->entry);
    load->entry.key_hash = load->key_hash;
    return true;
}

/* `keys` and `replies` are room for the origin's arguments. */
BASE_INLINE void lead(struct load *loads, size_t count, tierce_key *keys, tierce_reply **replies)
{
    struct core_view *view = &loads->request->view;
    tierce_cache *cache = view->cache;
    _Atomic uint32_t *permit;
    if (!take_permit(loads->request, &permit)) {
        for (size_t i = 0; i < count; i++)
            abandon(&loads[i],
                    give_up(loads[i].request, "waiting for one of its max_loads to end"));
        return;
    }

    /* The precise clock costs more than a quick load, so most of those get the coarse one. */
    bool timed = !cache->loads_are_quick || base_thread_random() % TIME_ONE_QUICK_LOAD_IN == 0;
    uint64_t began_ns = timed ? base_real_ns() : 0;
    ask(loads, count, keys, replies, permit);
    uint64_t began_ms = view->now_ms;
    view->now_ms = base_now_ms();
    count_loads(cache, count,
                timed ? (base_real_ns() - began_ns) / 1000 : (view->now_ms - began_ms) * 1000);

    struct core_entry *entries = NULL;
    bool failed = false;
    for (size_t i = count; i-- > 0;) {
        if (conclude(view, &loads[i])) {
            loads[i].entry.next = entries;
            entries = &loads[i].entry;
        }
        failed |=
            loads[i].request->status != TIERCE_OK && loads[i].request->status != TIERCE_NOT_FOUND;
    }
    if (failed)
        base_set_error("cache %s: the origin failed: %s", cache->config.name, tierce_last_error());
    core_store_loads(view, entries);
    for (size_t i = 0; i < count; i++)
        finish(&loads[i]);
}

/* ---- The whole of it ---- */

/* After a wait. True if the request is now answered. */
BASE_RARE static bool look_again(struct core_request *request)
{
    request->status = core_see(request->view.cache, &request->view);
    if (request->status != TIERCE_OK || core_look(request, 0))
        return true;
    if (!request->deadline_ms || base_real_ms() < request->deadline_ms)
        return false;
    give_up(request, "waiting for another caller's load");
    return true;
}

void core_load(struct core_request *request)
{
    struct load load;
    load.request = request;
    bool alone = false;
    enum step step;
    do {
        step = board(&load, true);
        if (step == LEAD)
            step = claim(&load, alone, true);
        alone |= step == ALONE;
    } while ((step == AGAIN || step == ALONE) && !look_again(request));
    if (step == LEAD)
        lead(&load, 1, &(tierce_key){0}, &(tierce_reply *){0});
}

/* It waits for other callers' loads only once its own have landed, so two batches never wait for
 * each other. */
void core_load_many(struct core_request *requests, size_t count)
{
    struct load *loads = malloc(
        count * (sizeof *loads + sizeof(tierce_key) + sizeof(tierce_reply *) + sizeof(bool)));
    if (!loads) {
        for (size_t i = 0; i < count; i++)
            requests[i].status = base_no_memory();
        return;
    }
    tierce_key *keys = (void *)(loads + count);
    tierce_reply **replies = (void *)(keys + count);
    bool *deferred = (void *)(replies + count);

    size_t led = 0;
    for (size_t i = 0; i < count; i++) {
        requests[i].batched = true;
        loads[led].request = &requests[i];
        enum step step = board(&loads[led], false);
        if (step == LEAD)
            step = claim(&loads[led], false, false);
        led += step == LEAD;
        deferred[i] = step == AGAIN;
    }
    if (led)
        lead(loads, led, keys, replies);
    for (size_t i = 0; i < count; i++)
        if (deferred[i] && !look_again(&requests[i]))
            core_load(&requests[i]);
    free(loads);
}
