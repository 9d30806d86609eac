/* Raw events for the application, on a thread of their own so that a slow callback holds up nothing
 * else. With a bus the thread has a link that only listens, and the broker's log is its queue.
 * Without one, tierce_publish queues events here. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "bus/bus.h"

/* Starts as {0}. Changes under tierce.lock, which is never held for a callback. */
struct core_subscribers {
    _Atomic(struct core_subscription *) first; /* only added to, and read without the lock */
    struct bus_position cursor;                /* without a bus, it counts the events ever queued */
    struct base_buffer queue;                  /* topics and bodies, each with its NUL */
    uint64_t queued;
    _Atomic bool stopping;

    /* This process's own. */
    bool running;
    pthread_t thread;
    int wake_fd;
    struct bus_link *link;
};

/* Under tierce.lock: in a forked child, carries on with the parent's subscriptions. */
tierce_status core_subscribers_resume(tierce *t);

/* In a forked child: forgets the parent's thread and the events that were queued for it. */
void core_subscribers_abandon(struct core_subscribers *subscribers);

/* For a checked event on a handle with no bus. */
tierce_status core_subscribers_queue(tierce *t, const char *topic, const char *json);

/* Waits for a running callback, and lets no other follow. */
void core_subscribers_stop(tierce *t);
void core_subscribers_free(struct core_subscribers *subscribers);
