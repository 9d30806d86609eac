#include "origin/pool.h"

#include <stdlib.h>

#include "base/status.h"
#include "base/thread.h"

void origin_pool_init(struct origin_pool *pool)
{
    *pool =
        (struct origin_pool){.lock = PTHREAD_MUTEX_INITIALIZER, .work = PTHREAD_COND_INITIALIZER};
}

static void *work(void *arg)
{
    struct origin_pool *pool = arg;
    pthread_mutex_lock(&pool->lock);
    while (pool->first || !pool->stopping) {
        struct origin_job *job = pool->first;
        if (!job) {
            pool->idle++;
            pthread_cond_wait(&pool->work, &pool->lock);
            pool->idle--;
            continue;
        }
        pool->first = job->next;
        pool->queued--;
        bool wanted = !pool->stopping;
        pthread_mutex_unlock(&pool->lock);
        if (wanted)
            job->run(job);
        free(job);
        pthread_mutex_lock(&pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static tierce_status find_thread(struct origin_pool *pool)
{
    if (pool->stopping)
        return base_fail(TIERCE_UNAVAILABLE, "the handle is closing");
    if (pool->queued < pool->idle || pool->thread_count == ORIGIN_POOL_THREADS)
        return TIERCE_OK;
    tierce_status status =
        base_thread_start(&pool->threads[pool->thread_count], "tierce-load", work, pool);
    pool->thread_count += status == TIERCE_OK;
    return pool->thread_count ? TIERCE_OK : status;
}

tierce_status origin_pool_submit(struct origin_pool *pool, struct origin_job *job)
{
    pthread_mutex_lock(&pool->lock);
    tierce_status status = find_thread(pool);
    if (status == TIERCE_OK) {
        job->next = NULL;
        *(pool->first ? &pool->last->next : &pool->first) = job;
        pool->last = job;
        pool->queued++;
        pthread_cond_signal(&pool->work);
    } else {
        free(job);
    }
    pthread_mutex_unlock(&pool->lock);
    return status;
}

void origin_pool_stop(struct origin_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
}
