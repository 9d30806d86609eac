#include "tests/support/worker.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/futex.h"

static void serve(struct worker *worker, struct rig *shared)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct rig *rig = rig_plan("%s", shared->config);
    rig->handle = shared->handle;
    rig->cache = shared->cache;
    if (!rig->handle)
        rig_connect(rig, shared);
    for (uint32_t turn = 1;; turn++) {
        worker->answered = turn;
        base_futex_wake(&worker->answered);
        while (worker->asked == turn)
            base_futex_wait(&worker->asked, turn, 1000);
        worker->begun = turn + 1;
        if (!worker->task)
            break;
        snprintf(worker->answer, sizeof worker->answer, "%s", worker->task(rig, worker->argument));
        worker->tier = rig->value.tier;
    }
    rig_close(rig);
    _exit(0);
}

struct worker *worker_start(struct rig *rig)
{
    struct worker *worker = support_shared(sizeof *worker);
    worker->asked = 1;
    pid_t pid = fork();
    if (pid == 0)
        serve(worker, rig);
    ck_assert_int_gt(pid, 0);
    worker->pid = pid;
    worker_answer(worker);
    return worker;
}

void worker_ask(struct worker *worker, worker_task *task, const char *argument)
{
    worker->task = task;
    snprintf(worker->argument, sizeof worker->argument, "%s", argument);
    worker->asked++;
    base_futex_wake(&worker->asked);
}

bool worker_has_answered(const struct worker *worker)
{
    return worker->answered == worker->asked;
}

const char *worker_answer(struct worker *worker)
{
    for (uint64_t until_ms = base_real_ms() + 60000; !worker_has_answered(worker);) {
        ck_assert_msg(base_real_ms() < until_ms, "a worker never answered \"%s\"",
                      worker->argument);
        base_futex_wait(&worker->answered, worker->asked - 1, 1000);
    }
    return worker->answer;
}

const char *worker_do(struct worker *worker, worker_task *task, const char *argument)
{
    worker_ask(worker, task, argument);
    return worker_answer(worker);
}

static int reap(struct worker *worker)
{
    int status = 0;
    ck_assert_int_eq(waitpid(worker->pid, &status, 0), worker->pid);
    munmap(worker, sizeof *worker);
    return status;
}

void worker_stop(struct worker *worker)
{
    worker_ask(worker, NULL, "");
    ck_assert_int_eq(reap(worker), 0);
}

void worker_kill(struct worker *worker)
{
    ck_assert_int_eq(kill(worker->pid, SIGKILL), 0);
    reap(worker);
}

void worker_pause(const struct worker *worker)
{
    ck_assert_int_eq(kill(worker->pid, SIGSTOP), 0);
    ck_assert_int_eq(waitpid(worker->pid, NULL, WUNTRACED), worker->pid);
}

void worker_resume(const struct worker *worker)
{
    ck_assert_int_eq(kill(worker->pid, SIGCONT), 0);
}

const char *worker_outcome(tierce_status status)
{
    return status == TIERCE_OK ? "ok" : tierce_last_error();
}

const char *task_put(struct rig *rig, const char *argument)
{
    size_t key_size = strcspn(argument, "=");
    const char *value = argument + key_size + 1;
    return worker_outcome(tierce_put(rig->cache, argument, key_size, value, strlen(value), NULL));
}

const char *task_invalidate(struct rig *rig, const char *argument)
{
    return worker_outcome(tierce_invalidate(rig->cache, argument, strlen(argument)));
}

const char *task_invalidate_tag(struct rig *rig, const char *argument)
{
    return worker_outcome(tierce_invalidate_tag(rig->cache, argument));
}

const char *task_clear(struct rig *rig, const char *argument)
{
    (void)argument;
    return worker_outcome(tierce_clear(rig->cache));
}

const char *task_publish(struct rig *rig, const char *argument)
{
    char topic[RIG_TEXT];
    int topic_size = (int)strcspn(argument, "=");
    snprintf(topic, sizeof topic, "%.*s", topic_size, argument);
    return worker_outcome(tierce_publish(rig->handle, topic, argument + topic_size + 1));
}

const char *task_sync(struct rig *rig, const char *argument)
{
    return worker_outcome(tierce_sync(rig->handle, (unsigned)strtoul(argument, NULL, 10)));
}

static const char *task_figure(struct rig *rig, const char *name)
{
    static char text[24];
    tierce_stats stats = rig_stats(rig);
    uint64_t figure = !strcmp(name, "bus_events")    ? stats.bus_events
                      : !strcmp(name, "bus_gaps")    ? stats.bus_gaps
                      : !strcmp(name, "bus_flushes") ? stats.bus_flushes
                                                     : stats.l2_faults;
    snprintf(text, sizeof text, "%" PRIu64, figure);
    return text;
}

uint64_t worker_figure(struct worker *worker, const char *name)
{
    return strtoull(worker_do(worker, task_figure, name), NULL, 10);
}
