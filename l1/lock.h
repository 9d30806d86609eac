/* A one-byte lock for sections of some nanoseconds. Releasing it is a plain store. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Zero when free; else the holder's kind. */
typedef _Atomic uint8_t l1_lock;

enum {
    L1_HELD = 1,
    L1_HELD_BY_PUT,
    L1_HELD_BY_HIT
};

static inline void l1_spin(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* One round of a wait: spins at first, then lets the thread that is awaited run. */
static inline void l1_pause(unsigned round)
{
    if (round >= 256)
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    else if (round >= 192)
        sched_yield();
    else
        l1_spin();
}

/* Returns zero if it took the lock, or else the holder's kind. */
static inline uint8_t l1_try_lock(l1_lock *lock, uint8_t kind)
{
    uint8_t holder = 0;
    atomic_compare_exchange_strong(lock, &holder, kind);
    return holder;
}

static inline void l1_await_unlock(l1_lock *lock)
{
    for (unsigned round = 0; atomic_load(lock); round++)
        l1_pause(round);
}

static inline void l1_take_lock(l1_lock *lock, uint8_t kind)
{
    while (l1_try_lock(lock, kind))
        l1_await_unlock(lock);
}

static inline void l1_unlock(l1_lock *lock)
{
    atomic_store_explicit(lock, 0, memory_order_release);
}

/* Also takes the line from other processors' caches, which compilers do only for a known model. */
static inline void l1_prefetch_to_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

#define L1_LIKELY(condition) __builtin_expect(!!(condition), true)
#define L1_UNLIKELY(condition) __builtin_expect(!!(condition), false)

/* For a word whose order does not matter: it has one writer at a time, or is only a hint. */
#define l1_peek(word) atomic_load_explicit(word, memory_order_relaxed)
#define l1_poke(word, value) atomic_store_explicit(word, value, memory_order_relaxed)
