/* A handle with one cache, "c", in front of an origin that the test controls. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/support.h"

enum {
    RIG_ROWS = 64,
    RIG_TEXT = 64
};

struct rig {
    tierce *handle;
    tierce_cache *cache;
    tierce_value value;   /* of the last rig_get */
    tierce_status status; /* likewise */
    char config[2048];

    /* The origin. Change it only while no load can be reading it. */
    struct rig_row {
        char key[RIG_TEXT], value[RIG_TEXT], tag[RIG_TEXT];
    } rows[RIG_ROWS];
    atomic_bool failing;
    atomic_bool holding; /* a load reads its row, counts itself, then waits for this to end */
    atomic_bool passing; /* but loads that begin now are not held */
    atomic_int loads;
    atomic_int warnings;
};

/* The tiers to test on. A loop test takes its index as one of the first two. */
enum rig_tiers {
    RIG_L1,
    RIG_L1_L2
};

/* `cache` is the JSON of the cache's settings, with ' for ". */
struct rig *rig_open(enum rig_tiers tiers, const char *cache);

/* A whole document, with ' for ", from a printf format. It must have a cache "c". */
__attribute__((format(printf, 1, 2))) struct rig *rig_open_document(const char *format, ...);

/* The two halves of that: a rig that forked processes share, and a handle for it that loads from,
 * and warns, `origin`. */
__attribute__((format(printf, 1, 2))) struct rig *rig_plan(const char *format, ...);
struct rig *rig_connect(struct rig *rig, struct rig *origin);

/* Another member of the same host, with an L1 and an origin of its own. */
struct rig *rig_open_sibling(const struct rig *rig);
void rig_close(struct rig *rig);

/* A NULL value removes the row; the tag may be NULL. */
void rig_origin_set(struct rig *rig, const char *key, const char *value, const char *tag);

/* The value, "(not found)" or "(failed)". Valid until the next of these on the rig. */
const char *rig_get(struct rig *rig, const char *key);
const char *rig_peek(struct rig *rig, const char *key);

void rig_put(struct rig *rig, const char *key, const char *value);
void rig_invalidate(struct rig *rig, const char *key);
tierce_stats rig_stats(struct rig *rig);

/* One get on a thread of its own. Starts as {0}, with any options. */
struct rig_thread {
    tierce_get_options options;
    pthread_t thread;
    tierce_cache *cache;
    char key[RIG_TEXT];
    tierce_value value;
    tierce_status status;
    atomic_bool done;
};

void rig_thread_get(struct rig_thread *thread, struct rig *rig, const char *key);
const char *rig_thread_join(struct rig_thread *thread);
