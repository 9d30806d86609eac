/* One thread of a worker, which uses the public API as an application would. */
#pragma once

#include "tests/torture/judge.h"

enum {
    MANY = 12 /* the most keys or changes in one call */
};

struct handles {
    tierce *t;
    tierce_cache *caches[CACHES], *counts, *ballast;
};

struct actor {
    const struct handles *handles;
    tierce_value values[MANY];
};

struct target {
    unsigned cache, key;
};

/* ---- reads.c ---- */

/* A few keys are hot, and most can go unchanged for longer than the lease. */
unsigned actor_draw_key(void);

/* Often the key that a thread of this host is being slow with. */
struct target actor_draw_target(void);

/* Returns the value if there is one. */
const tierce_value *actor_get(struct actor *actor, struct target target);
void actor_get_burst(struct actor *actor);
void actor_get_with(struct actor *actor);
void actor_get_many(struct actor *actor);
void actor_cache_aside(struct actor *actor);
void actor_each(struct actor *actor);
void actor_tend(struct actor *actor);

/* Whether the caches that should keep their entries have kept them for longer than the lease. */
bool actor_finds_caches_warm(struct actor *actor);

/* ---- changes.c ---- */

struct event {
    char topic[32], json[32];
};

/* Draws one, and tells the judge that it begins. */
struct event actor_begin_event(struct target target);

tierce_put_options actor_put_options(unsigned key);
void actor_put(struct actor *actor);
void actor_invalidate(struct actor *actor);
void actor_expire(struct actor *actor);
void actor_apply(struct actor *actor);
void actor_publish(struct actor *actor);
bool actor_sync(struct actor *actor);

/* These do what the director has asked of the host, if anything. */
void actor_add_ballast(struct actor *actor);
void actor_raise_storm(struct actor *actor);

/* ---- counters.c ---- */

void actor_count(struct actor *actor);

/* ---- hiccup.c ---- */

/* The key that this thread is at, for a hiccup to put in the spotlight. */
extern _Thread_local _Atomic unsigned hiccup_focus;

void hiccup_start(void);
void hiccup_stop(void);

/* Makes this thread pause for a few milliseconds, at whatever instruction it is at shortly. */
void hiccup_soon(void);

/* Whether it has paused since it last asked. */
bool hiccup_happened(void);

/* ---- actor.c ---- */

/* Runs until the director ends this process. `talks` lets it make the calls that wait for the
 * broker. */
void actor_run(const struct handles *handles, bool talks);

#define must(call)                                                                                 \
    ((call) == TIERCE_OK ? (void)0 : world_fail("%s: %s", #call, tierce_last_error()))
