/* One key being read: looked for in the tiers (look.c), loaded (load.c), refreshed (refresh.c). */
#pragma once

#include "core/arguments.h"
#include "core/view.h"

struct core_request {
    struct core_view view;
    tierce_key key;
    uint64_t id; /* set by core_identify; an L1 hit seldom needs it */
    tierce_value *value;
    const tierce_get_options *options; /* never NULL */
    uint64_t born_since_ms;            /* a refresh accepts no older entry */
    uint64_t deadline_ms;              /* real time; zero until it first waits */
    bool counted;                      /* as a hit, if it is one */
    bool batched;                      /* it prefers the batch origin */
    bool warming;                      /* it is no read, and renews no idle TTL */
    bool saw_entry;                    /* one that was too old to use */

    tierce_status l2_status; /* of its last read of L2 */

    /* Once it is answered. */
    tierce_status status;
    struct {
        uint64_t expires_ms, deadline_ms;
        uint32_t load_ms;
    } found;
};

/* Checks the arguments, resets the value and takes a view. */
tierce_status core_begin_request(struct core_request *request, tierce_cache *cache, tierce_key key,
                                 const tierce_get_options *options, tierce_value *value);

static inline void core_identify(struct core_request *request)
{
    request->id =
        host_id(request->view.host, request->view.number, request->key.data, request->key.size);
}

/* Each is true if it answered the request, with a value, a remembered "not found" or a failure. An
 * entry up to `grace_ms` past its deadline counts, marked stale. */
bool core_look_in_l1(struct core_request *request, uint64_t grace_ms);
bool core_look_in_l2(struct core_request *request, uint64_t grace_ms); /* if the view has one */

/* Once L1 has been found to have nothing fresh. */
static inline bool core_look_further(struct core_request *request, uint64_t grace_ms)
{
    core_identify(request);
    return (request->view.l2 && core_look_in_l2(request, grace_ms)) ||
           (grace_ms && core_look_in_l1(request, grace_ms));
}

static inline bool core_look(struct core_request *request, uint64_t grace_ms)
{
    return core_look_in_l1(request, 0) || core_look_further(request, grace_ms);
}

/* What the inlined hit has learnt, in one register. */
struct core_glance {
    uint64_t now_ms : 48;
    bool not_in_l1 : 1;
};

/* All of a get but the inlined hit. */
tierce_status core_get(tierce_cache *cache, const void *key, size_t key_size,
                       const tierce_get_options *options, tierce_value *value,
                       struct core_glance glance);

/* The rest of tierce_get_many, for the keys whose status is not yet TIERCE_OK. */
tierce_status core_get_many(tierce_cache *cache, const tierce_key *keys, size_t count,
                            tierce_value *values, tierce_status *statuses);

/* Answers the request by loading, or by waiting for another caller's load. */
void core_load(struct core_request *request);

/* The same for requests of one cache, with one call of its batch origin. */
void core_load_many(struct core_request *requests, size_t count);

/* Only calls the origin: nothing is shared, stored or counted. It yields to loads, and fails if
 * they have all of max_loads. */
tierce_status core_ask_origin(const struct core_view *view, tierce_key key, tierce_value *value);

/* After a hit: starts a refresh if one is due. */
void core_consider_refresh(const struct core_request *request);
