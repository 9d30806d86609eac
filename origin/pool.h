/* Threads for background loads, started only when there is work for them. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tierce.h"

enum {
    ORIGIN_POOL_THREADS = 8
};

/* The first member of a malloc'd block, which the pool frees once it has run or been dropped. */
struct origin_job {
    void (*run)(struct origin_job *job);
    struct origin_job *next;
};

struct origin_pool {
    pthread_mutex_t lock; /* Guards the fields below. */
    pthread_cond_t work;
    struct origin_job *first, *last;
    unsigned queued, idle, thread_count;
    _Atomic bool stopping; /* also read without the lock */
    pthread_t threads[ORIGIN_POOL_THREADS];
};

/* Also forgets a parent's threads and jobs after a fork. */
void origin_pool_init(struct origin_pool *pool);

/* Takes the job, even if it fails. */
tierce_status origin_pool_submit(struct origin_pool *pool, struct origin_job *job);

/* Drops the queued jobs and waits for the running ones. */
void origin_pool_stop(struct origin_pool *pool);
