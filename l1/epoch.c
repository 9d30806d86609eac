/* A thread that keeps reading soon announces a new epoch, which proves its older reads over. Only
 * one that seems idle is in doubt, since its announcement may still be in its store buffer. A
 * writer settles that with membarrier, and parks the thread: its next read begins with a fence, so
 * an idle thread costs one barrier in all. Where the kernel refuses membarrier, threads stay
 * parked. */
#include "l1/epoch.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

/* `parked` is this once a barrier has made sure of it, and before that a writer's own ticket. */
enum {
    PARKED = 1
};

struct l1_epochs l1_epochs = {1};
_Thread_local struct l1_thread *l1_self __attribute__((tls_model("initial-exec")));

static _Atomic(struct l1_thread *) threads;

static pthread_key_t exit_key;
static bool has_exit_key, has_barrier;

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

static void release_record(void *record)
{
    struct l1_thread *self = record;
    l1_self = NULL;
    atomic_store(&self->parked, PARKED);
    atomic_store(&self->taken, false);
}

/* At load, since registering takes milliseconds once a process has a second thread. */
__attribute__((constructor(101))) static void set_up(void)
{
    has_exit_key = pthread_key_create(&exit_key, release_record) == 0;
    has_barrier = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

/* Threads that outlive a dlclose must not call into the library as they end. */
__attribute__((destructor)) static void tear_down(void)
{
    if (has_exit_key)
        pthread_key_delete(exit_key);
}

static struct l1_thread *claim_record(void)
{
    for (struct l1_thread *thread = atomic_load(&threads); thread; thread = thread->next)
        if (!base_peek(&thread->taken) && !atomic_exchange(&thread->taken, true))
            return thread;

    /* Mapped, so that only the pages of the caches in use take memory. */
    struct l1_thread *thread =
        mmap(NULL, sizeof *thread, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (thread == MAP_FAILED)
        return NULL;
    static atomic_uint count;
    thread->number = count++;
    atomic_init(&thread->taken, true);
    atomic_init(&thread->parked, PARKED);
    thread->next = atomic_load(&threads);
    while (!atomic_compare_exchange_weak(&threads, &thread->next, thread))
        ;
    return thread;
}

bool l1_enrol(void)
{
    l1_self = has_exit_key ? claim_record() : NULL;
    if (l1_self && pthread_setspecific(exit_key, l1_self) != 0)
        release_record(l1_self);
    return l1_self;
}

void l1_unpark(struct l1_thread *self)
{
    atomic_fetch_or(&self->state, 0); /* the announcement again, this time with a fence */
    if (has_barrier)
        atomic_exchange(&self->parked, 0);
}

uint64_t l1_epoch_advance(void)
{
    return atomic_fetch_add(&l1_epochs.now, 2) + 2;
}

static bool may_be_reading(struct l1_thread *thread, uint64_t epoch)
{
    uint64_t state = atomic_load(&thread->state);
    return state < epoch - 1 && state % 2 == 1;
}

bool l1_epoch_passed(uint64_t epoch)
{
    struct l1_thread *first = atomic_load(&threads);
    uint64_t ticket = 0;
    for (struct l1_thread *thread = first; thread; thread = thread->next) {
        uint64_t parked = atomic_load(&thread->parked);
        if (may_be_reading(thread, epoch))
            return false;
        if (thread == l1_self || parked == PARKED || atomic_load(&thread->state) >= epoch - 1)
            continue;
        if (!ticket)
            ticket = l1_epoch_advance();
        atomic_compare_exchange_strong(&thread->parked, &parked, ticket);
    }
    /* A sandbox may forbid it later on. Waiting for the store buffers to drain does as well. */
    if (ticket && !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        for (uint64_t end_ms = base_real_ms() + 2; base_real_ms() < end_ms;)
            sched_yield();

    bool passed = true;
    for (struct l1_thread *thread = first; ticket && thread; thread = thread->next) {
        uint64_t mine = ticket;
        if (base_peek(&thread->parked) == ticket)
            atomic_compare_exchange_strong(&thread->parked, &mine, PARKED);
        passed &= !may_be_reading(thread, epoch);
    }
    return passed;
}

uint64_t l1_epoch_hits(unsigned number)
{
    uint64_t hits = 0;
    for (struct l1_thread *thread = atomic_load(&threads); thread; thread = thread->next)
        hits += base_peek(&thread->locals[number].hits);
    return hits;
}

void l1_epoch_after_fork(void)
{
    for (struct l1_thread *thread = atomic_load(&threads); thread; thread = thread->next) {
        atomic_store(&thread->state, 0);
        atomic_store(&thread->parked, PARKED);
        atomic_store(&thread->taken, thread == l1_self);
    }
}
