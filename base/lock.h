/* A one-byte lock for sections of some nanoseconds. Releasing it is a plain store. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/util.h"

/* Zero when free; else the holder's kind. */
typedef _Atomic uint8_t base_lock;

/* The usual kind. A lock's owner may define more. */
enum {
    BASE_HELD = 1
};

static inline void base_spin(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* One round of a wait: spins at first, then lets the thread that is awaited run. */
static inline void base_pause(unsigned round)
{
    if (round >= 256)
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    else if (round >= 192)
        sched_yield();
    else
        base_spin();
}

/* Returns zero if it took the lock, or else the holder's kind. */
static inline uint8_t base_try_lock(base_lock *lock, uint8_t kind)
{
    uint8_t holder = 0;
    atomic_compare_exchange_strong(lock, &holder, kind);
    return holder;
}

BASE_RARE __attribute__((unused)) static void base_await_lock(base_lock *lock, uint8_t kind)
{
    do
        for (unsigned round = 0; atomic_load(lock); round++)
            base_pause(round);
    while (base_try_lock(lock, kind));
}

static inline void base_take_lock(base_lock *lock, uint8_t kind)
{
    if (base_try_lock(lock, kind))
        base_await_lock(lock, kind);
}

/* For a loop that takes a lock again as soon as it has released it, which would starve a waiter
 * that sleeps. *since_ns starts as zero. */
static inline void base_give_way(uint64_t *since_ns)
{
    uint64_t now_ns = base_real_ns();
    if (*since_ns && now_ns - *since_ns < 250000)
        return;
    if (*since_ns)
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    *since_ns = base_real_ns();
}

static inline void base_unlock(base_lock *lock)
{
    atomic_store_explicit(lock, 0, memory_order_release);
}
