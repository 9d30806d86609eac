/* Opens and closes a handle, and carries it across fork(). */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/status.h"
#include "bus/bus.h"
#include "core/cache.h"
#include "core/l2_tier.h"
#include "core/notify.h"
#include "core/relay.h"
#include "core/stats.h"
#include "core/warm.h"
#include "host/relay.h"
#include "l1/l1.h"

enum {
    DRAIN_MS = 1000
};

static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER; /* Before any tierce.lock. */
static tierce *handles;

const char *tierce_version(void)
{
    return TIERCE_VERSION;
}

/* ---- Forking ----
 *
 * The child abandons all that the parent's other threads may have been changing, and lets go of the
 * parent's locks. Its first call finds no seat, and starts the handle again. */

static void before_fork(void)
{
    pthread_mutex_lock(&handles_lock);
    for (tierce *t = handles; t; t = t->next)
        pthread_mutex_lock(&t->lock);
}

static void in_parent(void)
{
    for (tierce *t = handles; t; t = t->next)
        pthread_mutex_unlock(&t->lock);
    pthread_mutex_unlock(&handles_lock);
}

static void in_child(void)
{
    l1_after_fork();
    l2_after_fork();
    base_thread_state.number = 0; /* or every child would draw the same jitter */
    for (tierce *t = handles; t; t = t->next) {
        for (struct core_seat *seat = t->seat; seat; seat = seat->older)
            host_abandon(&seat->host);
        for (unsigned i = 0; i < t->cache_count; i++)
            core_cache_abandon(t->caches[i]);
        t->seat = NULL;
        t->bus = NULL;
        t->has_keeper = t->has_relay = false;
        pthread_mutex_init(&t->follow_lock, NULL);
        origin_pool_init(&t->pool);
        origin_pool_init(&t->warmers);
        t->telling = false;
        memset(&t->audits, 0, sizeof t->audits);
        core_subscribers_abandon(&t->subscribers);
    }
    in_parent();
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

/* ---- Opening ---- */

tierce_status core_start(tierce *t)
{
    tierce_status status = TIERCE_OK;
    for (unsigned i = 0; i < t->cache_count && status == TIERCE_OK; i++)
        status = core_cache_start(t->caches[i]);
    if (status == TIERCE_OK && t->config.bus.broker && !t->bus)
        status = bus_open(&t->config.bus, &t->bus);
    if (status == TIERCE_OK && !t->seat)
        status = core_take_first_seat(t);
    if (status == TIERCE_OK && t->bus && !t->has_relay) {
        status = base_thread_start(&t->relay, "tierce-relay", core_relay, t);
        t->has_relay = status == TIERCE_OK;
    }
    if (status == TIERCE_OK)
        status = core_subscribers_resume(t);
    if (status == TIERCE_OK) {
        status = base_thread_start(&t->keeper, "tierce-keeper", core_keep, t);
        t->has_keeper = status == TIERCE_OK;
    }
    return status;
}

/* A server may change its working directory after it has opened the cache. */
static tierce_status anchor_path(char **path)
{
    if (!*path || **path == '/')
        return TIERCE_OK;
    char *directory = getcwd(NULL, 0), *absolute;
    bool joined = directory && asprintf(&absolute, "%s/%s", directory, *path) >= 0;
    free(directory);
    if (!joined)
        return base_fail(errno == ENOMEM ? TIERCE_NO_MEMORY : TIERCE_INVALID,
                         "l2.path %s: cannot find the working directory: %m", *path);
    free(*path);
    *path = absolute;
    return TIERCE_OK;
}

/* The names follow the array in the one allocation. */
static tierce_status copy_functions(tierce_options *own, const tierce_options *given)
{
    size_t count = given->function_count, size = count * sizeof *given->functions;
    for (size_t i = 0; i < count; i++) {
        if (!given->functions || !given->functions[i].name || !given->functions[i].call)
            return base_fail(TIERCE_INVALID, "key function %zu lacks its name or its code", i);
        size += strlen(given->functions[i].name) + 1;
    }
    tierce_key_function *functions = malloc(size + 1);
    if (!functions)
        return base_no_memory();
    char *name = (char *)(functions + count);
    for (size_t i = 0; i < count; i++) {
        functions[i] = (tierce_key_function){name, given->functions[i].call};
        name = stpcpy(name, given->functions[i].name) + 1;
    }
    *own = *given;
    own->functions = functions;
    return TIERCE_OK;
}

static tierce_status open_locked(tierce *t, const tierce_options *options)
{
    tierce_status status = options ? copy_functions(&t->options, options) : TIERCE_OK;
    t->log = (struct base_log){t->options.on_log, t->options.arg};
    if (status == TIERCE_OK)
        status = anchor_path(&t->config.l2.path);
    for (size_t i = 0; i < t->config.cache_count && status == TIERCE_OK; i++) {
        status = core_cache_create(t, &t->config.caches[i], &t->caches[i]);
        t->cache_count += status == TIERCE_OK;
    }
    return status == TIERCE_OK ? core_start(t) : status;
}

/* A host's first contact clears it, so a broker that is only just starting is worth a moment. */
static void await_first_contact(const struct core_seat *seat)
{
    while (!seat->host.control->syncs && base_real_ms() < seat->taken_ms + CORE_FIRST_CONTACT_MS)
        usleep(100);
}

tierce_status core_open(tierce_status status, struct base_config *config,
                        const tierce_options *options, tierce **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (out)
        *out = NULL;
    if (status != TIERCE_OK)
        return status;
    tierce *t = out ? calloc(1, sizeof *t) : NULL;
    if (!t) {
        base_config_free(config);
        return out ? base_no_memory()
                   : base_fail(TIERCE_INVALID, "the place for the handle is NULL");
    }
    t->config = *config;
    pthread_mutex_init(&t->lock, NULL);
    pthread_mutex_init(&t->follow_lock, NULL);
    origin_pool_init(&t->pool);
    origin_pool_init(&t->warmers);

    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&handles_lock);
    t->next = handles;
    handles = t;
    pthread_mutex_unlock(&handles_lock);

    pthread_mutex_lock(&t->lock);
    status = open_locked(t, options);
    pthread_mutex_unlock(&t->lock);
    if (status != TIERCE_OK) {
        char error[BASE_ERROR_SIZE];
        snprintf(error, sizeof error, "%s", tierce_last_error());
        tierce_close(t);
        return base_fail(status, "%s", error);
    }
    if (t->bus)
        await_first_contact(t->seat);
    core_catch_up(t->seat);
    for (unsigned i = 0; i < t->cache_count; i++)
        core_warm_opened(t->caches[i]);
    *out = t;
    return TIERCE_OK;
}

tierce_status tierce_open_with(const char *config_json, const tierce_options *options, tierce **out)
{
    struct base_config config;
    return core_open(base_config_parse("configuration", config_json, &config), &config, options,
                     out);
}

tierce_status tierce_open(const char *config_json, tierce **out)
{
    return tierce_open_with(config_json, NULL, out);
}

tierce_status tierce_open_file(const char *path, const tierce_options *options, tierce **out)
{
    struct base_config config;
    tierce_status status =
        path ? base_config_read(path, &config) : base_fail(TIERCE_INVALID, "the path is NULL");
    return core_open(status, &config, options, out);
}

/* ---- Closing ---- */

static void stop_threads(tierce *t)
{
    t->closing = true;
    struct core_seat *seat = t->seat;
    host_ring_bell(&seat->host);
    if (t->has_relay) {
        host_relay_will_sleep(&seat->host);
        host_wake_relay(&seat->host);
        pthread_join(t->relay, NULL);
    }
    if (t->has_keeper)
        pthread_join(t->keeper, NULL);
}

static void leave_host(tierce *t)
{
    if (t->has_keeper)
        core_notify_last(t);
    /* If the directory was replaced unnoticed, this process's last changes must follow it. */
    struct core_seat *seat;
    if (t->has_keeper)
        core_seat_checked(t, &seat);
    if (t->has_relay)
        core_drain_outbox(t, base_real_ms() + DRAIN_MS, true);
    stop_threads(t);

    seat = t->seat;
    core_share_figures(seat);
    core_l2_settle(seat);
    bool last = host_depart(&seat->host);
    if (last && t->bus)
        core_relay_leave(seat);
    if (seat->l2)
        l2_shut(seat->l2, last);
}

void tierce_close(tierce *t)
{
    if (!t)
        return;
    origin_pool_stop(&t->warmers);
    core_subscribers_stop(t);
    origin_pool_stop(&t->pool);
    for (unsigned i = 0; i < t->cache_count; i++)
        while (core_cache_is_busy(t->caches[i]))
            usleep(1000);
    for (unsigned i = 0; t->has_keeper && i < t->cache_count; i++)
        core_warm_closing(t->caches[i]);
    if (t->seat)
        leave_host(t);

    pthread_mutex_lock(&handles_lock);
    tierce **link = &handles;
    while (*link != t)
        link = &(*link)->next;
    *link = t->next;
    core_seat_free(t->seat);
    pthread_mutex_unlock(&handles_lock);

    if (t->bus)
        bus_close(t->bus);
    for (unsigned i = 0; i < t->cache_count; i++)
        core_cache_free(t->caches[i]);
    core_subscribers_free(&t->subscribers);
    core_audits_free(&t->audits);
    base_config_free(&t->config);
    free((void *)t->options.functions);
    free(t);
}
