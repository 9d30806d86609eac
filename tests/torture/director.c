#include "tests/torture/director.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/torture/judge.h"
#include "tests/torture/network.h"
#include "tests/torture/worker.h"

enum {
    TICK_US = 4000,
    AIMING_MS = 100,
    STORM_CHANGES = 16000,
    LEAVING_PATIENCE_MS = 60000,
    FORK_PATIENCE_MS = 8000,
    LONG_STOP_MS = 12000 /* after which the others replace the files that it holds */
};

/* A `mend_ms` is when something broken is to be put right, and zero while it is whole. */
struct worker {
    struct place *place;
    unsigned host;
    uint32_t mend_ms;
    uint32_t since_ms; /* when it was last started or told to end */
    bool killed;
};

static struct host {
    const char *directory;
    struct worker workers[PROCESSES];
    uint32_t link_mend_ms;
    uint32_t spared_until_ms; /* a long stop is running its course */
    bool restarting;          /* none starts until all have gone */
} hosts[HOSTS];

static struct test_broker broker;
static uint32_t broker_mend_ms;
static pid_t outsider;
static bool finishing;

/* ---- Processes ---- */

static pid_t spawn(void)
{
    pid_t pid = fork();
    if (pid < 0)
        world_fail("cannot fork: %m");
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

static bool is_forked(const struct worker *worker)
{
    return worker == &hosts[worker->host].workers[PROCESSES - 1];
}

static bool has_recovered(const struct place *place)
{
    for (unsigned i = 0; i < THREADS; i++)
        if (!place->posts[i].recovered)
            return false;
    return true;
}

static void start(struct worker *worker)
{
    struct place *place = worker->place;
    place->synced_ms = 0;
    place->relay = place->ending = worker->killed = false;
    worker->since_ms = world_ms();
    if (is_forked(worker)) {
        place->pid = FORK_WANTED;
        return;
    }
    pid_t pid = spawn();
    if (pid == 0) {
        own_host = worker->host;
        own_place = place;
        worker_run(hosts[own_host].directory, network_enter(own_host));
    }
    place->pid = pid;
}

static void reap(struct worker *worker)
{
    pid_t pid = worker->place->pid;
    int status;
    if (pid <= 0 || waitpid(pid, &status, WNOHANG) != pid) {
        if (pid > 0 && worker->place->ending && world_ms() > worker->since_ms + LEAVING_PATIENCE_MS)
            world_fail("process %d of host %u hangs instead of closing", pid, worker->host);
        return;
    }
    if (!(worker->place->ending && status == 0) && !(worker->killed && status == SIGKILL))
        world_fail("process %d of host %u ended with the wait status %d", pid, worker->host,
                   status);
    judge_bury(worker->place);
    worker->place->pid = 0;
}

/* Those that lost the race to be a forked worker, and the children of killed ones. */
static void reap_stray(void)
{
    siginfo_t child = {0};
    waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT);
    bool stray = child.si_pid && child.si_pid != broker.pid && child.si_pid != outsider;
    for (unsigned i = 0; i < HOSTS * PROCESSES; i++)
        stray &= child.si_pid != world->hosts[i / PROCESSES].places[i % PROCESSES].pid;
    if (stray)
        waitpid(child.si_pid, NULL, 0);
}

/* With SIGKILL, or with SIGCONT to let it close its handle. */
static void end(struct worker *worker, int signal, uint32_t for_ms)
{
    struct place *place = worker->place;
    place->ending = true;
    atomic_compare_exchange_strong(&place->pid, &(pid_t){FORK_WANTED}, 0);
    if (place->pid > 0)
        kill(place->pid, signal);
    worker->killed |= signal == SIGKILL;
    worker->since_ms = world_ms();
    worker->mend_ms = world_ms() + for_ms;
}

static bool is_running(const struct worker *worker)
{
    return worker->place->pid > 0 && !worker->mend_ms;
}

static void stop(struct worker *worker, uint32_t for_ms)
{
    kill(worker->place->pid, SIGSTOP);
    worker->mend_ms = world_ms() + for_ms;
}

/* ---- Mending ---- */

static bool is_due(uint32_t mend_ms)
{
    return mend_ms && (world->calm || world_ms() >= mend_ms);
}

static bool is_empty(const struct host *host)
{
    for (unsigned i = 0; i < PROCESSES; i++)
        if (host->workers[i].place->pid)
            return false;
    return true;
}

/* A sanitizer's allocator, unlike libc's, can be left locked in the child of a fork. */
static void replace_if_stuck(struct worker *worker)
{
    if (support_sanitized && is_forked(worker) &&
        world_ms() > worker->since_ms + FORK_PATIENCE_MS &&
        (worker->place->ending || (world->calm && !has_recovered(worker->place))))
        end(worker, SIGKILL, 0);
}

static void mend_host(struct host *host)
{
    for (struct worker *worker = host->workers; worker < host->workers + PROCESSES; worker++) {
        reap(worker);
        replace_if_stuck(worker);
        if (!is_due(worker->mend_ms) || host->restarting || finishing ||
            (worker->place->ending && worker->place->pid))
            continue;
        worker->mend_ms = 0;
        if (worker->place->pid)
            kill(worker->place->pid, SIGCONT);
        else
            start(worker);
    }
    host->restarting &= !is_empty(host);
    if (is_due(host->link_mend_ms)) {
        host->link_mend_ms = 0;
        network_set((unsigned)(host - hosts), LINK_WHOLE);
    }
}

static void mend_broker(void)
{
    if (broker.pid && waitpid(broker.pid, NULL, WNOHANG) != 0)
        world_fail("the broker died: %s", command_read(&broker.command)->err.data);
    if (!is_due(broker_mend_ms))
        return;
    broker_mend_ms = 0;
    if (broker.pid)
        test_broker_resume(&broker);
    else
        test_broker_restart(&broker);
}

void director_tick(void)
{
    usleep(TICK_US);
    if (world->failed)
        world_fail("see above");
    for (struct host *host = hosts; host < hosts + HOSTS; host++)
        mend_host(host);
    mend_broker();
    reap_stray();
    network_tick();
}

/* ---- Faults. Each is false if it finds no victim. ---- */

/* It waits a little for the worst moment, when the victim may hold one of the host's locks. */
static bool harm_process(struct host *host, bool relay, int signal, uint32_t for_ms)
{
    struct worker *victim = NULL;
    for (unsigned i = 0, first = draw(PROCESSES); i < PROCESSES; i++) {
        struct worker *worker = &host->workers[(first + i) % PROCESSES];
        if (is_running(worker) && worker->place->relay == relay)
            victim = worker;
    }
    if (!victim)
        return false;
    for (uint32_t until_ms = world_ms() + draw(AIMING_MS);
         world_ms() < until_ms && !judge_is_changing(victim->place);)
        usleep(500);
    world_note("the next fault is aimed at process %d", victim->place->pid);
    if (signal == SIGSTOP && judge_is_changing(victim->place) && one_in(16)) {
        for_ms = LONG_STOP_MS;
        host->spared_until_ms = world_ms() + for_ms;
    }
    if (signal == SIGSTOP)
        stop(victim, for_ms);
    else
        end(victim, signal, for_ms / 4);
    return true;
}

static bool harm_worker(struct host *host, int signal, uint32_t for_ms)
{
    return harm_process(host, false, signal, for_ms);
}

static bool harm_relay(struct host *host, int signal, uint32_t for_ms)
{
    return harm_process(host, true, signal, for_ms);
}

static bool harm_host(struct host *host, int signal, uint32_t for_ms)
{
    if (host->restarting || is_empty(host) || !is_due(host->spared_until_ms + 1))
        return false;
    host->restarting = signal != SIGSTOP;
    for (struct worker *worker = host->workers; worker < host->workers + PROCESSES; worker++)
        if (signal != SIGSTOP)
            end(worker, signal, for_ms / 2);
        else if (is_running(worker))
            stop(worker, for_ms);
    return true;
}

static bool harm_link(struct host *host, int state, uint32_t for_ms)
{
    if (host->link_mend_ms)
        return false;
    network_set((unsigned)(host - hosts), (enum link_state)state);
    host->link_mend_ms = world_ms() + for_ms;
    return true;
}

static bool harm_broker(struct host *host, int signal, uint32_t for_ms)
{
    (void)host;
    if (broker_mend_ms)
        return false;
    if (signal == SIGSTOP)
        test_broker_pause(&broker);
    else if (signal == SIGTERM)
        test_broker_stop(&broker);
    else
        test_broker_kill(&broker);
    broker_mend_ms = world_ms() + for_ms / 2;
    return true;
}

/* A broker with nothing at all withholds confirmations for some seconds, so that is the rarer. */
static bool lose_log(struct host *host, int signal, uint32_t for_ms)
{
    if (!harm_broker(host, signal, for_ms))
        return false;
    char path[128];
    snprintf(path, sizeof path, "%s/%s", broker.data, one_in(4) ? "" : "log.mdb");
    assert_exit(command_run(NULL, (const char *const[]){"rm", "-r", path, NULL}), 0);
    return true;
}

static bool fill_l2(struct host *host, int bytes, uint32_t for_ms)
{
    (void)for_ms;
    world->hosts[host - hosts].ballast_owed = bytes;
    return true;
}

static bool raise_storm(struct host *host, int changes, uint32_t for_ms)
{
    (void)for_ms;
    world->hosts[host - hosts].storm_owed = changes;
    return true;
}

static struct fault {
    const char *name;
    unsigned weight;
    bool (*strike)(struct host *host, int how, uint32_t for_ms);
    int how;
    uint64_t count;
} faults[] = {
    {"worker killed", 14, harm_worker, SIGKILL},
    {"worker stopped", 12, harm_worker, SIGSTOP},
    {"worker closed", 5, harm_worker, SIGCONT},
    {"relay killed", 12, harm_relay, SIGKILL},
    {"relay stopped", 12, harm_relay, SIGSTOP},
    {"relay closed", 4, harm_relay, SIGCONT},
    {"host killed", 3, harm_host, SIGKILL},
    {"host stopped", 3, harm_host, SIGSTOP},
    {"host closed", 3, harm_host, SIGCONT},
    {"host cut off", 8, harm_link, LINK_CUT},
    {"traffic dropped", 8, harm_link, LINK_LOSSY},
    {"broker killed", 3, harm_broker, SIGKILL},
    {"broker stopped", 3, harm_broker, SIGSTOP},
    {"broker shut down", 1, harm_broker, SIGTERM},
    {"broker's log lost", 2, lose_log, SIGKILL},
    {"L2 filled", 3, fill_l2, L2_BYTES},
    {"journal overrun", 3, raise_storm, STORM_CHANGES},
};

void director_strike(void)
{
    unsigned total = 0, host = draw(HOSTS);
    for (size_t i = 0; i < BASE_COUNT(faults); i++)
        total += faults[i].weight;
    struct fault *fault = faults;
    for (unsigned lot = draw(total); lot >= fault->weight; fault++)
        lot -= fault->weight;
    uint32_t for_ms = draw(one_in(2) ? 3 * STALENESS_MS : STALENESS_MS / 2);
    if (fault->strike(&hosts[host], fault->how, for_ms)) {
        fault->count++;
        world_note("%s (host %u, %u ms)", fault->name, host, for_ms);
    }
}

uint64_t director_fault_count(void)
{
    uint64_t count = 0;
    for (size_t i = 0; i < BASE_COUNT(faults); i++)
        count += faults[i].count;
    return count;
}

void director_list_faults(void)
{
    for (size_t i = 0; i < BASE_COUNT(faults); i++)
        printf("%12" PRIu64 "   %s\n", faults[i].count, faults[i].name);
}

/* ---- The beginning and the end ---- */

void director_start(bool namespaces)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    network_create(&broker, namespaces);
    test_broker_restart(&broker);
    for (unsigned host = 0; host < HOSTS; host++) {
        hosts[host].directory = support_directory();
        for (unsigned i = 0; i < PROCESSES; i++) {
            hosts[host].workers[i] = (struct worker){&world->hosts[host].places[i], host};
            start(&hosts[host].workers[i]);
        }
    }
    outsider = spawn();
    if (outsider == 0)
        outsider_run(broker.endpoint);
}

bool director_sees_recovery(void)
{
    for (unsigned i = 0; i < HOSTS * PROCESSES; i++)
        if (!has_recovered(&world->hosts[i / PROCESSES].places[i % PROCESSES]))
            return false;
    return true;
}

void director_finish(void)
{
    finishing = true;
    for (struct host *host = hosts; host < hosts + HOSTS; host++)
        harm_host(host, SIGCONT, 0);
    for (struct host *host = hosts; host < hosts + HOSTS; host++)
        while (!is_empty(host))
            director_tick();
    int status;
    if (waitpid(outsider, &status, 0) != outsider || status != 0)
        world_fail("the outside publisher died");
    test_broker_stop(&broker);
}
