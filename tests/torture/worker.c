/* A process of a host: opens Tierce, runs its threads, and forks a sibling when one is wanted. */
#include "tests/torture/worker.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "core/seat.h"
#include "host/lock.h"
#include "tests/torture/actor.h"
#include "tests/torture/origin.h"

enum {
    WATCH_US = 10000,
    WATCHES_PER_FORK = 50
};

static struct handles handles;

/* ---- Opening ---- */

static void write_config(struct base_buffer *json, const char *directory, const char *broker)
{
    base_buffer_printf(json,
                       "{\"l2\": {\"path\": \"%s\", \"max_size\": \"%dB\"},"
                       " \"bus\": {\"broker\": \"%s\", \"max_staleness\": \"%dms\","
                       " \"timeout\": \"300ms\", \"host_name\": \"host %u\"},"
                       " \"memory\": {\"watch\": false}, \"caches\": {"
                       " \"ballast\": {\"scope\": \"host\", \"max_entries\": 4}",
                       directory, L2_BYTES, broker, STALENESS_MS, own_host);
    for (const struct cache_plan *plan = cache_plans; plan < cache_plans + CACHES; plan++)
        base_buffer_printf(json, ", \"%s\": {\"load_timeout\": \"200ms\", %s}", plan->name,
                           plan->options);
    base_buffer_printf(json, "}, \"rules\": [");
    for (unsigned cache = 0; cache < CACHES; cache++) {
        const char *name = cache_plans[cache].name;
        base_buffer_printf(json,
                           "%s{\"topic\": \"%s:key\", \"cache\": \"%s\", %s},"
                           " {\"topic\": \"%s:tag\", \"cache\": \"%s\", \"tag\": \"t{id}\"},"
                           " {\"topic\": \"%s:cl*\", \"cache\": \"%s\", \"clear\": true}",
                           cache ? ", " : "", name, name,
                           cache % 2 ? "\"function\": \"by_id\"" : "\"key\": \"k{id}\"", name, name,
                           name, name);
    }
    base_buffer_printf(json, "]}");
}

/* Audits and warming complain of what this origin does on purpose. */
static void note_log(void *arg, tierce_log_level level, const char *message)
{
    (void)arg;
    if (level >= TIERCE_LOG_WARNING && !strstr(message, "audit") && !strstr(message, "warming"))
        world_note("host %u, process %d logs: %s", own_host, getpid(), message);
}

static tierce_status evict_by_id(void *arg, const char *topic, const char *json,
                                 tierce_evictions *evictions)
{
    (void)arg, (void)topic;
    tierce_key key = subject_names[strtoul(strchr(json, ':') + 1, NULL, 10)];
    return tierce_evict_key(evictions, key.data, key.size);
}

static tierce_status warm(void *plan, tierce_cache *cache)
{
    struct reading reading =
        judge_expect("a callback's get", (unsigned)((struct cache_plan *)plan - cache_plans),
                     draw(KEYS), judge_moment());
    tierce_key key = subject_names[reading.key];
    tierce_value value = {0};
    judge_read(&reading, tierce_get(cache, key.data, key.size, &value), &value);
    tierce_value_free(&value);
    return TIERCE_OK;
}

static void receive(void *plan, const char *topic, const char *json)
{
    (void)topic, (void)json;
    warm(plan, handles.caches[(struct cache_plan *)plan - cache_plans]);
}

static void open_handles(const char *directory, const char *broker)
{
    struct base_buffer json = {0};
    write_config(&json, directory, broker);
    tierce_options options = {.on_log = note_log,
                              .functions = &(tierce_key_function){"by_id", evict_by_id},
                              .function_count = 1};
    tierce_status status;
    do /* while a stopped process holds the directory */
        status = tierce_open_with(json.data, &options, &handles.t);
    while (status == TIERCE_TIMEOUT);
    must(status);
    base_buffer_free(&json);

    must(tierce_cache_add(handles.t, "counts", "{\"scope\": \"host\"}", &handles.counts));
    handles.ballast = tierce_cache_named(handles.t, "ballast");
    for (unsigned cache = 0; cache < CACHES; cache++) {
        void *plan = (void *)&cache_plans[cache];
        handles.caches[cache] = tierce_cache_named(handles.t, cache_plans[cache].name);
        if (cache % 3 != 1)
            must(tierce_set_origin(handles.caches[cache], origin_load, plan));
        if (cache % 3 != 2)
            must(tierce_set_batch_origin(handles.caches[cache], origin_load_many, plan));
        must(tierce_set_warmer(handles.caches[cache], warm, plan));
    }
    if (one_in(2)) /* refused while the broker is out of reach */
        tierce_subscribe(handles.t, "plain:*", receive, (void *)cache_plans);
}

/* ---- Running ---- */

/* The one look behind the public API: who the relay is, for the director to aim at, and when the
 * lease was renewed, which only ever adds to what the judge demands. */
static void watch_host(void)
{
    const struct core_seat *seat = handles.t->seat;
    if (!seat)
        return;
    const struct host_control *control = seat->host.control;
    own_place->relay = control->relay % (1U << HOST_MEMBER_BITS) == seat->host.member;
    uint64_t synced_ms = control->synced_ms;
    own_place->synced_ms = (uint32_t)(synced_ms - base_min(synced_ms, world->began_ms));
    if (own_place->synced_ms > world->hosts[own_host].synced_ms)
        world->hosts[own_host].synced_ms = own_place->synced_ms;
}

static void *run_thread(void *post)
{
    own_post = post;
    actor_run(&handles, own_post == own_place->posts);
    return NULL;
}

/* True in the new process. It is forked twice so that the director adopts it, and it outlives this
 * one. */
static bool fork_into(struct place *place)
{
    pid_t parent = fork();
    if (parent != 0) {
        waitpid(parent, NULL, 0);
        return false;
    }
    parent = getpid();
    if (fork() != 0)
        _exit(EXIT_SUCCESS);
    while (getppid() == parent)
        usleep(100);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != world->director ||
        !atomic_compare_exchange_strong(&place->pid, &(pid_t){FORK_WANTED}, getpid()))
        _exit(EXIT_SUCCESS);
    own_place = place;
    return true;
}

/* Returns true in a new sibling, else once the director has asked it to leave. */
static bool serve(void)
{
    pthread_t threads[THREADS];
    for (unsigned i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, run_thread, &own_place->posts[i]) != 0)
            world_fail("cannot start a thread");
    struct place *sibling = &world->hosts[own_host].places[PROCESSES - 1];
    for (unsigned rest = draw(4); !own_place->ending; rest -= rest > 0) {
        usleep(WATCH_US);
        watch_host();
        if (!rest && sibling->pid == FORK_WANTED) {
            if (fork_into(sibling))
                return true;
            rest = WATCHES_PER_FORK;
        }
    }
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return false;
}

void worker_run(const char *directory, const char *broker)
{
    world_seed_thread();
    open_handles(directory, broker);
    bool forked = false;
    while (serve())
        forked = true;
    tierce_close(handles.t);
    if (forked) /* it abandoned its parent's memory, which a sanitizer would call a leak */
        _exit(EXIT_SUCCESS);
    exit(EXIT_SUCCESS);
}
