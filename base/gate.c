#include "base/gate.h"

#include <errno.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

enum {
    MAX_ROUNDS = 10,
    SPIN_NS = 5000,
    LONGEST_PAUSE_NS = 100000,
    STARVED_MS = 2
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
    gate->promised_until_ms = 0;
}

/* Whether a waiter that has been passed over for long is to go next. One that has since stopped or
 * died loses its place by not renewing it. */
static bool is_promised(struct base_gate *gate)
{
    uint64_t until_ms = atomic_load_explicit(&gate->promised_until_ms, memory_order_relaxed);
    if (until_ms && base_real_ms() >= until_ms)
        atomic_compare_exchange_strong(&gate->promised_until_ms, &until_ms, 0);
    return until_ms != 0;
}

static int try_in_turn(struct base_gate *gate)
{
    return is_promised(gate) ? EBUSY : pthread_mutex_trylock(&gate->mutex);
}

/* Polls, so that a holder never pays for waking a waiter and a stopped waiter swallows no wake. */
static int lock_within(struct base_gate *gate, uint64_t patience_ms)
{
    uint64_t began_ns = base_real_ns();
    for (struct timespec pause = {0, 1000};;) {
        uint64_t now_ns = base_real_ns(), waited_ms = (now_ns - began_ns) / 1000000;
        bool starved = waited_ms >= base_min(STARVED_MS, patience_ms);
        int error = starved ? pthread_mutex_trylock(&gate->mutex) : try_in_turn(gate);
        if (starved)
            gate->promised_until_ms = error == EBUSY ? now_ns / 1000000 + STARVED_MS : 0;
        if (error != EBUSY || waited_ms >= patience_ms)
            return error;
        if (now_ns - began_ns < SPIN_NS)
            continue;
        nanosleep(&pause, NULL);
        if (pause.tv_nsec < LONGEST_PAUSE_NS)
            pause.tv_nsec *= 2;
    }
}

static int wait_for(struct base_gate *gate, uint64_t patience_ms)
{
    for (int round = 0; round < MAX_ROUNDS && !gate->stuck_since_ms; round++) {
        uint64_t turns = gate->turns;
        int error = lock_within(gate, patience_ms);
        if (error != EBUSY)
            return error;
        if (gate->turns == turns)
            gate->stuck_since_ms = base_real_ms();
    }
    return EBUSY;
}

enum base_gate_result base_gate_enter(struct base_gate *gate, uint64_t patience_ms)
{
    bool may_wait =
        patience_ms && !atomic_load_explicit(&gate->stuck_since_ms, memory_order_relaxed);
    int error = may_wait ? try_in_turn(gate) : pthread_mutex_trylock(&gate->mutex);
    if (error == EBUSY && may_wait)
        error = wait_for(gate, patience_ms);
    if (error == EOWNERDEAD)
        pthread_mutex_consistent(&gate->mutex);
    else if (error)
        return BASE_GATE_BLOCKED;
    base_gate_note_progress(gate);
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
