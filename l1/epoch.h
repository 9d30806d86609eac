/* Tells when no reader can still see what a writer has unlinked. A reader announces the epoch in
 * which it began with a plain store; writers pay for the missing fence, and seldom. No locks. */
#pragma once

#include "base/lock.h"
#include "base/util.h"

enum {
    L1_MAX_CACHES = 16384 /* in one process */
};

/* What one thread keeps for one cache. */
struct l1_local {
    _Atomic uint64_t hits;
    uint32_t lane;               /* where its puts go */
    _Atomic uint8_t spare_count; /* written in place of a node's that is full */
};

/* Never freed: a thread that ends leaves its record, counts included, to the next. */
struct l1_thread {
    /* While reading, the epoch, which is odd; afterwards one less. */
    _Atomic uint64_t state;
    /* Not zero if the next read must begin with l1_unpark. */
    _Atomic uint64_t parked;
    atomic_bool taken;
    unsigned number; /* from zero, so no two running threads have the same */
    struct l1_thread *next;
    _Alignas(BASE_CACHE_LINE) struct l1_local locals[L1_MAX_CACHES];
};

struct l1_epochs {
    _Alignas(BASE_CACHE_LINE) _Atomic uint64_t now;
};

extern struct l1_epochs l1_epochs __attribute__((visibility("hidden")));
extern _Thread_local struct l1_thread *l1_self __attribute__((tls_model("initial-exec")));

/* Sets l1_self. False for lack of memory. */
bool l1_enrol(void);
void l1_unpark(struct l1_thread *self);

/* Begins a read, unless the thread then turns out to be parked.  */
static inline void l1_announce(struct l1_thread *self)
{
    uint64_t epoch = atomic_load_explicit(&l1_epochs.now, memory_order_acquire);
    atomic_store_explicit(&self->state, epoch, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

/* Begins a read. NULL for lack of memory, on a thread's first. */
static inline struct l1_thread *l1_enter(void)
{
    if (!l1_self && !l1_enrol())
        return NULL;
    struct l1_thread *self = l1_self;
    l1_announce(self);
    if (base_peek(&self->parked))
        l1_unpark(self);
    return self;
}

/* Ends a read. Pairs with the loads of `state` in l1_epoch_passed. */
static inline void l1_leave(struct l1_thread *self)
{
    atomic_store_explicit(&self->state, base_peek(&self->state) - 1, memory_order_release);
}

/* Starts a new epoch and returns it. Reads that begin in it miss whatever is unlinked by now. */
uint64_t l1_epoch_advance(void);

/* Whether every read that began before `epoch` has ended. Never waits. */
bool l1_epoch_passed(uint64_t epoch);

/* The hits that all threads have ever counted under a cache number. */
uint64_t l1_epoch_hits(unsigned number);

void l1_epoch_after_fork(void);
