/* A race between two instructions would take the scheduler hours to find. A timer's signal finds it
 * in seconds, by putting the thread to sleep there. */
#include <errno.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "tests/torture/actor.h"

enum {
    LATEST_NS = 100000,
    LONGEST_NS = 8000000
};

_Thread_local _Atomic unsigned hiccup_focus;

static _Thread_local timer_t timer;
static _Thread_local _Atomic long pause_ns;
static _Thread_local _Atomic bool happened;

static void pause_here(int signal)
{
    (void)signal;
    int error = errno;
    world->hosts[own_host].spotlight = hiccup_focus;
    nanosleep(&(struct timespec){0, pause_ns}, NULL);
    happened = true;
    tally(HICCUPS, 1);
    errno = error;
}

void hiccup_start(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1};
    event._sigev_un._tid = gettid();
    if (sigaction(SIGUSR1, &(struct sigaction){.sa_handler = pause_here}, NULL) != 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
        world_fail("cannot make a timer: %m");
}

void hiccup_stop(void)
{
    timer_delete(timer);
}

void hiccup_soon(void)
{
    pause_ns = draw(LONGEST_NS);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1 + draw(LATEST_NS)}}, NULL);
}

bool hiccup_happened(void)
{
    return happened && atomic_exchange(&happened, false);
}
