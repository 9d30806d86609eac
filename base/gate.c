#include "base/gate.h"

#include <errno.h>

#include "base/clock.h"

enum {
    MAX_ROUNDS = 10
};

void base_gate_init(struct base_gate *gate)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&gate->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    gate->turns = 0;
    gate->stuck_since_ms = 0;
}

/* Polls, so that a holder never pays for waking a waiter and a stopped waiter swallows no wake. */
static int lock_within(pthread_mutex_t *mutex, uint64_t patience_ms)
{
    uint64_t deadline_ms = base_real_ms() + patience_ms;
    struct timespec pause = {0, 1000};
    for (;;) {
        int error = pthread_mutex_trylock(mutex);
        if (error != EBUSY || base_real_ms() >= deadline_ms)
            return error;
        nanosleep(&pause, NULL);
        if (pause.tv_nsec < 200000)
            pause.tv_nsec *= 2;
    }
}

static int wait_for(struct base_gate *gate, uint64_t patience_ms)
{
    for (int round = 0; round < MAX_ROUNDS && !gate->stuck_since_ms; round++) {
        uint64_t turns = gate->turns;
        int error = lock_within(&gate->mutex, patience_ms);
        if (error != EBUSY)
            return error;
        if (gate->turns == turns)
            gate->stuck_since_ms = base_real_ms();
    }
    return EBUSY;
}

enum base_gate_result base_gate_enter(struct base_gate *gate, uint64_t patience_ms)
{
    int error = pthread_mutex_trylock(&gate->mutex);
    if (error == EBUSY && patience_ms)
        error = wait_for(gate, patience_ms);
    if (error == EOWNERDEAD)
        pthread_mutex_consistent(&gate->mutex);
    else if (error)
        return BASE_GATE_BLOCKED;
    uint64_t turns = atomic_load_explicit(&gate->turns, memory_order_relaxed);
    atomic_store_explicit(&gate->turns, turns + 1, memory_order_relaxed);
    atomic_store_explicit(&gate->stuck_since_ms, 0, memory_order_relaxed);
    return error ? BASE_GATE_INHERITED : BASE_GATE_ENTERED;
}

void base_gate_leave(struct base_gate *gate)
{
    atomic_store_explicit(&gate->stuck_since_ms, 0, memory_order_relaxed);
    pthread_mutex_unlock(&gate->mutex);
}

uint64_t base_gate_stuck_ms(const struct base_gate *gate)
{
    uint64_t since_ms = gate->stuck_since_ms;
    return since_ms ? base_real_ms() - since_ms : 0;
}
