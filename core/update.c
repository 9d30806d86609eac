/* Read-modify-write. The function runs with no lock held, so its result is put only if the key is
 * still as it was, and otherwise it runs again. */
#include "base/clock.h"
#include "base/status.h"
#include "base/value.h"
#include "core/entry.h"
#include "core/put.h"
#include "core/request.h"

struct update {
    tierce_cache *cache;
    tierce_key key;
    tierce_update_fn call;
    void *arg;
    tierce_value current, next;
    const tierce_value *left; /* whichever of the two is in place, or NULL */
};

static tierce_status check_cache(const struct core_view *view)
{
    const char *name = view->cache->config.name;
    if (core_lease_governs(view))
        return base_fail(TIERCE_INVALID,
                         "cache %s: the lease governs it, so an outage could restart a count; give "
                         "it scope \"host\" and no rule",
                         name);
    if (view->cache->handle->config.l2.path && !view->cache->config.l2)
        return base_fail(TIERCE_INVALID,
                         "cache %s: with \"l2\": false, its processes share no value to update",
                         name);
    if (view->cache->handle->config.l2.path && !view->l2)
        return base_fail(TIERCE_UNAVAILABLE, "cache %s: L2 cannot be used", name);
    return TIERCE_OK;
}

/* Reads a value that reflects every change before the ticket. */
static tierce_status read_current(struct update *update, struct core_request *request,
                                  struct base_ticket *ticket)
{
    tierce_status status =
        core_begin_request(request, update->cache, update->key, NULL, &update->current);
    const struct core_view *view = &request->view;
    if (status == TIERCE_OK)
        status = check_cache(view);
    if (status != TIERCE_OK)
        return status;
    request->counted = false;
    core_identify(request);
    origin_lock(&update->cache->flights, request->id);
    *ticket = core_ticket(view);
    origin_unlock(&update->cache->flights, request->id);
    if (!core_follow(view))
        return TIERCE_OVERTAKEN;
    bool found = view->l2 ? core_look_in_l2(request, 0) : core_look_in_l1(request, 0);
    if (found)
        return request->status;
    if (core_is_retired(view->seat))
        return TIERCE_OVERTAKEN;
    /* A value that cannot be read is not absent: a count would start again. */
    return view->l2 && request->l2_status != TIERCE_OK ? request->l2_status : TIERCE_NOT_FOUND;
}

static tierce_status attempt(struct update *update, bool *again)
{
    struct core_request request;
    struct base_ticket ticket;
    tierce_status status = read_current(update, &request, &ticket);
    *again = status == TIERCE_OVERTAKEN;
    if (status != TIERCE_OK && status != TIERCE_NOT_FOUND)
        return status;

    update->left = status == TIERCE_OK ? &update->current : NULL;
    tierce_reply reply = {.value = &update->next};
    status = origin_reply_status(&reply, update->call(update->arg, update->left, &reply), false);
    if (status == TIERCE_OK) {
        struct core_entry entry = {.id = request.id};
        struct l2_terms *terms = &entry.record.terms;
        core_make_entry(&request.view, request.key, &ticket, &reply, false, &entry);
        terms->flags |= L2_PUT;
        if (update->left && !reply.ttl_ms) { /* a count's window does not restart as it rises */
            terms->deadline_ms = request.found.deadline_ms;
            terms->expires_ms = terms->idle_ttl_ms ? base_min(terms->expires_ms, terms->deadline_ms)
                                                   : terms->deadline_ms;
        }
        status = core_put_if_unchanged(&request.view, &entry, &ticket);
        *again = status == TIERCE_OVERTAKEN;
        update->left = &update->next;
    } else if (status == TIERCE_NOT_FOUND && update->left) {
        status = TIERCE_OK;
    }
    base_buffer_free(&reply.tags);
    return status;
}

tierce_status tierce_update(tierce_cache *cache, const void *key, size_t key_size,
                            tierce_update_fn call, void *arg, tierce_value *result)
{
    if (!cache || !call)
        return base_fail(TIERCE_INVALID, "the %s is NULL", cache ? "update function" : "cache");
    struct update update = {cache, {key, key_size}, call, arg};
    struct core_shard *shard = core_enter(cache);
    bool again;
    tierce_status status = attempt(&update, &again);
    for (uint64_t until_ms = again ? base_real_ms() + cache->config.load_timeout_ms : 0; again;) {
        status = attempt(&update, &again);
        if (again && base_real_ms() > until_ms) {
            status = base_fail(TIERCE_TIMEOUT, "cache %s: other changes kept overtaking an update",
                               cache->config.name);
            break;
        }
    }
    if (result) {
        core_reset_value(result);
        if (status == TIERCE_OK)
            status = base_value_set(result, update.left->data, update.left->size);
    }
    tierce_value_free(&update.current);
    tierce_value_free(&update.next);
    core_leave(cache, shard);
    return status;
}
