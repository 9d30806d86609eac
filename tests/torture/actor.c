/* The mix of calls that a thread makes. */
#include "tests/torture/actor.h"

#include <unistd.h>

enum {
    LONGEST_REST_US = 6000,
    CALM_REST_US = 100000
};

static const struct {
    unsigned weight;
    void (*act)(struct actor *actor);
} mix[] = {{400, actor_get_burst},  {80, actor_get_with}, {80, actor_get_many},
           {60, actor_cache_aside}, {40, actor_count},    {60, actor_invalidate},
           {50, actor_put},         {20, actor_expire},   {10, actor_apply},
           {4, actor_each},         {10, actor_tend}};

static void act(struct actor *actor)
{
    unsigned total = 0;
    for (size_t i = 0; i < BASE_COUNT(mix); i++)
        total += mix[i].weight;
    size_t chosen = 0;
    for (unsigned lot = draw(total); lot >= mix[chosen].weight; chosen++)
        lot -= mix[chosen].weight;
    if (one_in(3))
        hiccup_soon();
    mix[chosen].act(actor);
}

static void talk(struct actor *actor)
{
    if (one_in(6))
        actor_publish(actor);
    if (one_in(24))
        actor_sync(actor);
}

void actor_run(const struct handles *handles, bool talks)
{
    struct actor actor = {handles};
    bool synced = !talks;
    world_seed_thread();
    hiccup_start();
    while (!own_place->ending) {
        if (world->calm) {
            synced = synced || actor_sync(&actor);
            if (!own_post->recovered && actor_finds_caches_warm(&actor) && synced)
                own_post->recovered = true;
            usleep(CALM_REST_US);
            continue;
        }
        act(&actor);
        if (talks)
            talk(&actor);
        actor_add_ballast(&actor);
        actor_raise_storm(&actor);
        usleep(draw(LONGEST_REST_US));
    }
    hiccup_stop();
    for (unsigned i = 0; i < MANY; i++)
        tierce_value_free(&actor.values[i]);
}
