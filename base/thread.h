/* The library's own threads, and what it keeps for each of the user's. */
#pragma once

#include <pthread.h>

#include "tierce.h"

/* With every signal blocked, so that the application's handlers never run on it. */
tierce_status base_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                                void *arg);

struct base_thread {
    unsigned number;  /* from 1, in order of first use */
    unsigned loading; /* how many origin callbacks are on its stack */
    uint64_t random;
};

extern _Thread_local struct base_thread base_thread_state
    __attribute__((tls_model("initial-exec")));

void base_thread_introduce(void);

static inline struct base_thread *base_thread(void)
{
    if (!base_thread_state.number)
        base_thread_introduce();
    return &base_thread_state;
}

/* Fast, and good enough for jitter and sampling. */
static inline uint64_t base_thread_random(void)
{
    uint64_t *x = &base_thread()->random;
    *x ^= *x << 13;
    *x ^= *x >> 7;
    *x ^= *x << 17;
    return *x;
}
