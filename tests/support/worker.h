/* A real process with its own handle, which does as the test tells it. */
#pragma once

#include <sys/types.h>

#include "tests/support/rig.h"

/* Runs in the worker. rig_get and rig_peek are tasks, as are those below. */
typedef const char *worker_task(struct rig *rig, const char *argument);

struct worker {
    pid_t pid;
    _Atomic uint32_t asked, begun, answered;
    worker_task *task;
    char argument[256], answer[256];
    tierce_tier tier; /* of its last get */
};

/* It opens the rig's configuration and loads from the rig's origin; or, if the rig is open, it uses
 * that handle. Returns once it is ready. */
struct worker *worker_start(struct rig *rig);

void worker_ask(struct worker *worker, worker_task *task, const char *argument);
bool worker_has_answered(const struct worker *worker);
const char *worker_answer(struct worker *worker);
const char *worker_do(struct worker *worker, worker_task *task, const char *argument);

#define worker_get(worker, key) worker_do(worker, rig_get, key)
#define worker_peek(worker, key) worker_do(worker, rig_peek, key)
#define assert_done(worker, task, argument)                                                        \
    ck_assert_str_eq(worker_do(worker, task, argument), "ok")

/* It closes its handle and must exit cleanly; or it gets SIGKILL. */
void worker_stop(struct worker *worker);
void worker_kill(struct worker *worker);

/* SIGSTOP, returning once it has stopped, and SIGCONT. */
void worker_pause(const struct worker *worker);
void worker_resume(const struct worker *worker);

/* "ok", or tierce_last_error. */
const char *worker_outcome(tierce_status status);

/* Each answers with its outcome. */
worker_task task_put;        /* "key=value" */
worker_task task_invalidate; /* "key" */
worker_task task_invalidate_tag;
worker_task task_clear;
worker_task task_publish; /* "topic=JSON" */
worker_task task_sync;    /* the timeout in milliseconds */

/* The figure of tierce_stats with this name: bus_events, bus_gaps, bus_flushes or l2_faults. */
uint64_t worker_figure(struct worker *worker, const char *name);
