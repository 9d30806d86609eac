#include "base/thread.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "base/hash.h"
#include "base/status.h"

_Thread_local struct base_thread base_thread_state;

tierce_status base_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                                void *arg)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return base_fail(TIERCE_NO_MEMORY, "cannot start the thread %s: %s", name, strerror(error));
    pthread_setname_np(*thread, name);
    return TIERCE_OK;
}

void base_thread_introduce(void)
{
    static atomic_uint count;
    base_thread_state.number = count++ % INT32_MAX + 1;
    base_thread_state.random = base_random();
}
