/* Every way to read, each judged, and the calls that move entries without changing them. */
#include "tests/torture/actor.h"
#include "tests/torture/origin.h"

unsigned actor_draw_key(void)
{
    return draw(one_in(2) ? KEYS : KEYS / 8);
}

struct target actor_draw_target(void)
{
    unsigned lit = world->hosts[own_host == OUTSIDE ? draw(HOSTS) : own_host].spotlight;
    return one_in(2) ? (struct target){lit / KEYS, lit % KEYS}
                     : (struct target){draw(CACHES), actor_draw_key()};
}

static const tierce_value *get(struct actor *actor, struct target target,
                               const tierce_get_options *options, struct moment start)
{
    tierce_cache *cache = actor->handles->caches[target.cache];
    tierce_key key = subject_names[target.key];
    tierce_value *value = actor->values;
    atomic_store_explicit(&hiccup_focus, target.cache * KEYS + target.key, memory_order_relaxed);
    struct reading reading =
        judge_expect(options ? "tierce_get_with" : "tierce_get", target.cache, target.key, start);
    reading.peeks = options && options->peek;
    tierce_status status = options ? tierce_get_with(cache, key.data, key.size, options, value)
                                   : tierce_get(cache, key.data, key.size, value);
    judge_read(&reading, status, value);
    if (value->stale && !cache_plans[target.cache].serves_stale)
        world_fail("\"%s\" served a stale value unasked", cache_plans[target.cache].name);
    if (value->stale)
        tally(STALE_HITS, 1);
    return status == TIERCE_OK ? value : NULL;
}

const tierce_value *actor_get(struct actor *actor, struct target target)
{
    return get(actor, target, NULL, judge_moment());
}

/* Quick hits share a reading of the clock. What a slow get left behind is read again at once. */
void actor_get_burst(struct actor *actor)
{
    struct target target = actor_draw_target();
    struct moment start = judge_moment();
    for (unsigned left = cache_plans[target.cache].burst; left; left--) {
        const tierce_value *value = get(actor, target, NULL, start);
        bool slow = hiccup_happened() || !value || value->tier == TIERCE_TIER_ORIGIN;
        if (slow || left % 32 == 0)
            start = judge_moment();
        if (!slow)
            target.key = draw(KEYS);
    }
}

void actor_get_with(struct actor *actor)
{
    struct target target = actor_draw_target();
    for (unsigned i = 0; i < MANY; i++) {
        tierce_get_options options = {.load = one_in(2) ? origin_load : NULL,
                                      .arg = (void *)&cache_plans[target.cache],
                                      .timeout_ms = draw(4),
                                      .peek = one_in(4),
                                      .borrow = one_in(2)};
        get(actor, target, &options, judge_moment());
        target.key = draw(KEYS);
    }
}

void actor_get_many(struct actor *actor)
{
    struct target target = actor_draw_target();
    unsigned count = 1 + draw(MANY);
    tierce_key keys[MANY];
    struct reading readings[MANY];
    tierce_status statuses[MANY];
    struct moment start = judge_moment();
    for (unsigned i = 0; i < count; i++) {
        keys[i] = subject_names[target.key];
        readings[i] = judge_expect("tierce_get_many", target.cache, target.key, start);
        target.key = draw(KEYS);
    }
    tierce_get_many(actor->handles->caches[target.cache], keys, count, actor->values, statuses);
    for (unsigned i = 0; i < count; i++)
        judge_read(&readings[i], statuses[i], &actor->values[i]);
}

/* Finds a key that is missing, and loads it by hand. */
void actor_cache_aside(struct actor *actor)
{
    struct target target = actor_draw_target();
    for (unsigned left = MANY;
         get(actor, target, &(tierce_get_options){.peek = true}, judge_moment()); left--) {
        if (!left)
            return;
        target.key = draw(KEYS);
    }
    if (actor->values->tier != TIERCE_TIER_NONE) /* a cached "not found" leaves no ticket */
        return;
    char data[LARGEST_VALUE];
    size_t size = origin_make_value(target.cache, target.key, 0, data);
    origin_dawdle(target.cache, target.key);
    tierce_put_options options = actor_put_options(target.key);
    options.ticket = actor->values;
    tierce_key key = subject_names[target.key];
    tierce_status status =
        tierce_put(actor->handles->caches[target.cache], key.data, key.size, data, size, &options);
    if (status != TIERCE_OK && status != TIERCE_OVERTAKEN && status != TIERCE_UNAVAILABLE)
        world_fail("a put with a ticket: %s", tierce_last_error());
    actor_get(actor, target);
}

struct tour {
    struct reading readings[KEYS];
    bool visited[KEYS];
};

static bool visit(void *arg, const tierce_entry *entry)
{
    struct tour *tour = arg;
    unsigned key = origin_key_number(entry->key);
    if (tour->visited[key])
        world_fail("tierce_each visited k%u twice", key);
    tour->visited[key] = true;
    judge_read(&tour->readings[key], TIERCE_OK,
               &(tierce_value){(char *)entry->data, entry->size, entry->ttl_ms <= 0, entry->tier,
                               entry->age_ms});
    return true;
}

void actor_each(struct actor *actor)
{
    unsigned cache = draw(CACHES);
    struct tour tour = {0};
    struct moment start = judge_moment();
    for (unsigned key = 0; key < KEYS; key++)
        tour.readings[key] = judge_expect("tierce_each", cache, key, start);
    must(tierce_each(actor->handles->caches[cache], one_in(2), visit, &tour));
}

void actor_tend(struct actor *actor)
{
    tierce_cache *cache = actor->handles->caches[draw(CACHES)];
    if (one_in(20))
        tierce_shrink(cache, KEYS - draw(KEYS / 4), NULL);
    else if (one_in(50))
        tierce_cache_drop(cache);
    else if (one_in(4))
        tierce_evict_expired(cache, NULL);
    else
        must(tierce_prefetch(cache, subject_names + draw(KEYS - MANY), MANY));
}

/* A hit that is older than max_staleness needs the lease, and in the narrow cache L2 as well. */
bool actor_finds_caches_warm(struct actor *actor)
{
    bool warm = true;
    for (unsigned cache = 0; cache < CACHES; cache++)
        for (unsigned key = 0; key < KEYS; key++) {
            const tierce_value *value = actor_get(actor, (struct target){cache, key});
            warm &= value && (!cache_plans[cache].lasting ||
                              (value->tier != TIERCE_TIER_ORIGIN && !value->stale &&
                               value->age_ms > STALENESS_MS));
        }
    return warm;
}
