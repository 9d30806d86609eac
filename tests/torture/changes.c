/* Every way to change a cache. The changer then reads the key, as the likeliest to see it wrong. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/torture/actor.h"
#include "tests/torture/origin.h"

enum {
    SYNC_TIMEOUT_MS = 2 * STALENESS_MS
};

static unsigned draw_subject(unsigned key)
{
    return one_in(200) ? EVERYTHING : tag_of(key) != EVERYTHING && one_in(8) ? tag_of(key) : key;
}

static uint64_t begin(enum change_kind kind, unsigned cache, unsigned subject)
{
    uint64_t version = judge_begin(1);
    judge_describe(version, kind, cache, subject);
    return version;
}

static void end(struct actor *actor, struct target target)
{
    judge_returned();
    actor_get(actor, target);
}

/* A put may find no tier to keep its value. It has removed the older one all the same. */
static void check_put(tierce_status status)
{
    if (status != TIERCE_OK && status != TIERCE_UNAVAILABLE)
        world_fail("a put: %s", tierce_last_error());
}

tierce_put_options actor_put_options(unsigned key)
{
    tierce_put_options options = {.ttl_ms = one_in(8) ? 1 + draw(500) : 0,
                                  .idle_ttl_ms = one_in(16) ? 1 + draw(500) : 0};
    if (tag_of(key) != EVERYTHING) {
        options.tags = (const char *const *)&subject_names[tag_of(key)].data;
        options.tag_count = 1;
    }
    return options;
}

void actor_put(struct actor *actor)
{
    struct target target = actor_draw_target();
    tierce_key key = subject_names[target.key];
    tierce_put_options options = actor_put_options(target.key);
    char data[LARGEST_VALUE];
    uint64_t version = begin(PUT, target.cache, target.key);
    size_t size = origin_make_value(target.cache, target.key, version, data);
    check_put(
        tierce_put(actor->handles->caches[target.cache], key.data, key.size, data, size, &options));
    end(actor, target);
}

void actor_invalidate(struct actor *actor)
{
    struct target target = actor_draw_target();
    tierce_cache *cache = actor->handles->caches[target.cache];
    unsigned subject = draw_subject(target.key);
    begin(INVALIDATION, target.cache, subject);
    if (subject == EVERYTHING)
        must(tierce_clear(cache));
    else if (subject >= FIRST_TAG)
        must(tierce_invalidate_tag(cache, subject_names[subject].data));
    else
        must(tierce_invalidate(cache, subject_names[subject].data, subject_names[subject].size));
    end(actor, target);
}

void actor_expire(struct actor *actor)
{
    struct target target = actor_draw_target();
    tierce_key key = subject_names[target.key];
    begin(EXPIRY, target.cache, target.key);
    must(tierce_expire(actor->handles->caches[target.cache], key.data, key.size));
    end(actor, target);
}

/* The changes often name one key again, to try their order. */
void actor_apply(struct actor *actor)
{
    struct target target = actor_draw_target();
    unsigned count = 1 + draw(MANY / 2);
    tierce_change changes[MANY];
    tierce_put_options options[MANY];
    char *values = malloc((size_t)count * LARGEST_VALUE);
    if (!values)
        world_fail("out of memory");
    uint64_t version = judge_begin(count);
    for (unsigned i = 0; i < count; i++, version++) {
        unsigned key = one_in(2) ? target.key : actor_draw_key(), subject = draw_subject(key);
        if (subject == EVERYTHING || one_in(2)) {
            char *data = values + (size_t)i * LARGEST_VALUE;
            judge_describe(version, PUT, target.cache, key);
            options[i] = actor_put_options(key);
            changes[i] =
                (tierce_change){TIERCE_CHANGE_PUT, subject_names[key], data,
                                origin_make_value(target.cache, key, version, data), &options[i]};
        } else {
            judge_describe(version, INVALIDATION, target.cache, subject);
            changes[i] = (tierce_change){subject == key ? TIERCE_CHANGE_INVALIDATE
                                                        : TIERCE_CHANGE_INVALIDATE_TAG,
                                         subject_names[subject]};
        }
    }
    check_put(tierce_apply(actor->handles->caches[target.cache], changes, count));
    free(values);
    end(actor, target);
}

struct event actor_begin_event(struct target target)
{
    unsigned subject = draw_subject(target.key);
    struct event event;
    snprintf(event.topic, sizeof event.topic, "%s:%s", cache_plans[target.cache].name,
             subject == EVERYTHING  ? "clear"
             : subject >= FIRST_TAG ? "tag"
                                    : "key");
    snprintf(event.json, sizeof event.json, "{\"id\": %u}", subject % KEYS);
    begin(EVENT, target.cache, subject);
    return event;
}

void actor_publish(struct actor *actor)
{
    struct target target = actor_draw_target();
    struct event event = actor_begin_event(target);
    tierce_status status = tierce_publish(actor->handles->t, event.topic, event.json);
    if (status == TIERCE_OK)
        judge_acknowledged();
    else if (status != TIERCE_TIMEOUT && status != TIERCE_UNAVAILABLE)
        world_fail("tierce_publish: %s", tierce_last_error());
    end(actor, target);
}

bool actor_sync(struct actor *actor)
{
    struct debt debt;
    judge_list_debt(&debt);
    bool confirmed = tierce_sync(actor->handles->t, 1 + draw(SYNC_TIMEOUT_MS)) == TIERCE_OK;
    if (confirmed)
        judge_confirmed(&debt);
    return confirmed;
}

/* Fills L2 with values that nobody reads. */
void actor_add_ballast(struct actor *actor)
{
    static const char ballast[LARGEST_VALUE];
    _Atomic int *owed = &world->hosts[own_host].ballast_owed;
    while (*owed > 0 && !world->calm) {
        unsigned key = draw(UINT32_MAX), size = 1 + draw(sizeof ballast);
        *owed -= (int)size;
        check_put(tierce_put(actor->handles->ballast, &key, sizeof key, ballast, size, NULL));
    }
}

/* Invalidates keys and tags that nobody reads, until the journal has forgotten what came before. */
void actor_raise_storm(struct actor *actor)
{
    int count = atomic_exchange(&world->hosts[own_host].storm_owed, 0);
    tierce_cache *cache = actor->handles->caches[draw(CACHES)];
    for (bool tags = one_in(2); count > 0; count--) {
        char name[16];
        int size = snprintf(name, sizeof name, "x%u", draw(UINT32_MAX));
        must(tags ? tierce_invalidate_tag(cache, name)
                  : tierce_invalidate(cache, name, (size_t)size));
    }
}
