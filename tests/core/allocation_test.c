/* Fails each allocation of each call in turn. The call must give a status, no read may then be
 * stale, the handle must work again, and closing it must give everything back.
 *
 * A value is a version in decimal, padded to a size that depends on its key. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.h"
#include "base/util.h"
#include "tests/core/allocator.h"
#include "tests/support/broker.h"

enum {
    KEYS = 4,
    LARGEST = 270000, /* L1 maps it */
    PATIENCE_MS = 20000
};

enum setting {
    ALONE,
    WITH_L2,
    WITH_BUS,
    SETTINGS
};

static const tierce_key keys[KEYS] = {{"0", 1}, {"1", 1}, {"2", 1}, {"3", 1}};
static const size_t sizes[KEYS] = {20, 20, 9000, LARGEST};
static const char *const tag = "all";

static enum setting setting;
static struct test_broker broker;
static char config[1024], trial[128];
static tierce *handle;
static tierce_cache *cache;
static tierce_value value;
static atomic_int versions[KEYS], oldest_allowed[KEYS], callbacks;

#define require(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))

static void give_up(int line, const char *condition)
{
    allocator_mend();
    ck_abort_msg("%s, line %d: %s; %s", trial, line, condition, tierce_last_error());
}

/* True for success. A failure needs a failed allocation, and must say so. */
#define attempt(call) attempt_at(__LINE__, call)

static bool attempt_at(int line, tierce_status status)
{
    bool explained =
        status == TIERCE_NO_MEMORY || (status == TIERCE_UNAVAILABLE && setting != ALONE);
    if (status != TIERCE_OK && !(explained && allocator_has_failed() && *tierce_last_error())) {
        char text[32];
        snprintf(text, sizeof text, "status %d", status);
        give_up(line, text);
    }
    return status == TIERCE_OK;
}

/* Waits for work in the background, which a failed allocation may have ended. */
static void await_callbacks(int count)
{
    uint64_t deadline_ms = base_real_ms() + PATIENCE_MS;
    while (callbacks < count && !allocator_has_failed())
        require(support_pause(deadline_ms));
}

/* ---- The origin ---- */

static const char *text_of(int key)
{
    static _Thread_local char text[LARGEST];
    snprintf(text, sizeof text, "%d", versions[key]);
    return text;
}

static tierce_status load(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)arg, (void)key_size;
    int index = *(const char *)key - '0';
    tierce_reply_tag(reply, tag); /* The library must remember a failure of these. */
    tierce_reply_value(reply, text_of(index), sizes[index]);
    callbacks++;
    return TIERCE_OK;
}

static tierce_status load_many(void *arg, const tierce_key *wanted, tierce_reply *const *replies,
                               size_t count)
{
    for (size_t i = 0; i < count; i++)
        load(arg, wanted[i].data, wanted[i].size, replies[i]);
    return TIERCE_OK;
}

static void require_fresh(int key, const char *data, size_t size)
{
    require(size == sizes[key] && strtol(data, NULL, 10) >= oldest_allowed[key]);
}

static void change_origin(void)
{
    for (int key = 0; key < KEYS; key++)
        versions[key]++;
}

static void forbid_older(int first, int count)
{
    for (int key = first; key < first + count; key++)
        oldest_allowed[key] = versions[key];
}

/* ---- The handle ---- */

static tierce_status evict_last(void *arg, const char *topic, const char *json,
                                tierce_evictions *evictions)
{
    (void)arg, (void)topic, (void)json;
    return tierce_evict_key(evictions, "3", 1);
}

static void ignore_event(void *arg, const tierce_event *event)
{
    (void)arg, (void)event;
}

static const tierce_options options = {.on_event = ignore_event,
                                       .functions = &(tierce_key_function){"last", evict_last},
                                       .function_count = 1};

static void configure(const char *directory)
{
    FILE *file = fmemopen(config, sizeof config, "w");
    fputs("{", file);
    if (setting != ALONE)
        fprintf(file, "'l2': {'path': '%s', 'max_size': '4MiB'},", directory);
    if (setting == WITH_BUS)
        fprintf(file, "'bus': {'broker': '%s', 'max_staleness': '400ms', 'timeout': '20s'},",
                broker.endpoint);
    fputs("'caches': {'c': {'ttl': '1h', 'stale_while_revalidate': '1h'}}, 'rules': ["
          "{'topic': 't', 'cache': 'c', 'key': '{ids}'},"
          "{'topic': 't', 'cache': 'c', 'function': 'last'}]}",
          file);
    fclose(file);
    support_requote(config);
}

static bool open_handle(void)
{
    if (!handle && !attempt(tierce_open_with(config, &options, &handle))) {
        require(!handle);
        return false;
    }
    cache = tierce_cache_named(handle, "c");
    return attempt(tierce_set_origin(cache, load, NULL));
}

static tierce_status open_another_host(tierce **other)
{
    char json[128];
    snprintf(json, sizeof json,
             "{\"bus\": {\"broker\": \"%s\", \"timeout\": \"20s\"}, \"caches\": {\"c\": {}}}",
             broker.endpoint);
    return tierce_open(json, other);
}

static void close_handle(void)
{
    tierce_value_free(&value);
    tierce_close(handle);
    handle = NULL;
}

static void get_each(void)
{
    for (int key = 0; key < KEYS; key++)
        if (attempt(tierce_get_with(cache, keys[key].data, 1,
                                    &(tierce_get_options){.borrow = key == 2}, &value)))
            require_fresh(key, value.data, value.size);
}

/* ---- The steps. Each starts on an open handle that holds every key. ---- */

static void reopen(void)
{
    close_handle();
    if (open_handle())
        get_each(); /* from L2, if there is one */
}

static void open_new_files(void)
{
    close_handle();
    unlink("l2/control");
    int fd = creat("config.json", 0600);
    require(write(fd, config, strlen(config)) > 0 && close(fd) == 0);
    attempt(tierce_open_file("config.json", &options, &handle));
}

static void open_and_close_another(void)
{
    tierce *other;
    if (attempt(open_another_host(&other)))
        tierce_close(other);
}

static void invalidate_and_load(void)
{
    change_origin();
    for (int key = 0; key < KEYS; key++)
        require(tierce_invalidate(cache, keys[key].data, 1) == TIERCE_OK);
    forbid_older(0, KEYS);
    get_each();
}

static void invalidate_tag_and_load_many(void)
{
    change_origin();
    require(tierce_invalidate_tag(cache, tag) == TIERCE_OK);
    forbid_older(0, KEYS);
    attempt(tierce_set_batch_origin(cache, load_many, NULL));
    tierce_value values[KEYS] = {0};
    tierce_status statuses[KEYS];
    attempt(tierce_get_many(cache, keys, KEYS, values, statuses));
    for (int key = 0; key < KEYS; key++) {
        if (attempt(statuses[key]))
            require_fresh(key, values[key].data, values[key].size);
        tierce_value_free(&values[key]);
    }
}

static void put_each(void)
{
    change_origin();
    for (int key = 0; key < KEYS; key++)
        attempt(tierce_put(cache, keys[key].data, 1, text_of(key), sizes[key],
                           &(tierce_put_options){.tags = &tag, .tag_count = 1}));
    forbid_older(0, KEYS); /* even where it failed */
}

static void clear_and_put_with_ticket(void)
{
    change_origin();
    require(tierce_clear(cache) == TIERCE_OK);
    forbid_older(0, KEYS);
    tierce_status status = tierce_get_with(cache, "2", 1, &(tierce_get_options){.peek = 1}, &value);
    if (status == TIERCE_NOT_FOUND)
        status = tierce_put(cache, "2", 1, text_of(2), sizes[2],
                            &(tierce_put_options){.tags = &tag, .tag_count = 1, .ticket = &value});
    attempt(status);
}

static void apply_batch(void)
{
    tierce_put_options tagged = {.tags = &tag, .tag_count = 1};
    tierce_change changes[KEYS];
    change_origin();
    for (int key = 0; key < KEYS; key++)
        changes[key] = (tierce_change){key ? TIERCE_CHANGE_PUT : TIERCE_CHANGE_INVALIDATE,
                                       keys[key], text_of(key), sizes[key], &tagged};
    attempt(tierce_apply(cache, changes, KEYS));
    forbid_older(0, KEYS);
}

static tierce_status increment(void *arg, const tierce_value *current, tierce_reply *reply)
{
    (void)arg;
    char next = (char)(current ? *current->data + 1 : 1);
    tierce_reply_tag(reply, tag);
    return tierce_reply_value(reply, &next, 1);
}

/* A count that could not be read must not start again. */
static void add_cache_and_update(void)
{
    tierce_cache *counts;
    if (!attempt(tierce_cache_add(handle, "counts", "{\"scope\": \"host\"}", &counts)))
        return;
    require(tierce_clear(counts) == TIERCE_OK);
    int least = 0;
    for (int i = 0; i < 3; i++)
        if (attempt(tierce_update(counts, "n", 1, increment, NULL, &value)))
            require(*value.data >= ++least);
}

static void publish(void)
{
    change_origin();
    attempt(tierce_publish(handle, "t", "{\"ids\": [0, 1, 2]}"));
    forbid_older(0, KEYS);
}

static void expire_and_refresh(void)
{
    require(tierce_expire(cache, "2", 1) == TIERCE_OK);
    callbacks = 0;
    if (attempt(tierce_get(cache, "2", 1, &value)) && value.stale)
        await_callbacks(1);
}

static tierce_status get_first(void *arg, tierce_cache *warmed)
{
    (void)arg;
    tierce_value first = {0};
    tierce_status status = tierce_get(warmed, "0", 1, &first);
    tierce_value_free(&first);
    return status;
}

static void warm(void)
{
    tierce_cache *warmed;
    const char *json = setting == ALONE ? "{\"warm_keys\": [\"1\"], \"warm_hottest\": 2}"
                                        : "{\"warm_keys\": [\"1\"], \"warm_hottest\": 2, "
                                          "\"warm_from_l2\": true}";
    if (!attempt(tierce_cache_add(handle, "warmed", json, &warmed)) ||
        !attempt(tierce_set_origin(warmed, load, NULL)))
        return;
    attempt(tierce_set_warmer(warmed, get_first, NULL));
    require(tierce_invalidate(warmed, "2", 1) == TIERCE_OK);
    callbacks = 0;
    if (attempt(tierce_prefetch(warmed, &keys[2], 1)))
        await_callbacks(1);
    close_handle(); /* which saves the hottest */
}

static bool visit(void *seen, const tierce_entry *entry)
{
    require_fresh(*(const char *)entry->key.data - '0', entry->data, entry->size);
    ++*(int *)seen;
    return true;
}

static void iterate_and_evict(void)
{
    int seen = 0;
    if (attempt(tierce_each(cache, false, visit, &seen)))
        require(seen == KEYS || setting == WITH_BUS); /* where the lease may run out */
    attempt(tierce_evict_expired(cache, NULL));
    attempt(tierce_shrink(cache, 2, NULL));
    change_origin();
    attempt(tierce_cache_drop(cache));
    forbid_older(0, KEYS);
}

static void require_whole_json(void)
{
    struct base_json_error error;
    require(base_json_check(value.data, value.size, &error));
}

static void report_and_explain(void)
{
    tierce_value_free(&value);
    attempt(tierce_get_stats(cache, &(tierce_stats){0}));
    attempt(tierce_report(handle, TIERCE_REPORT_PROMETHEUS, &value));
    if (attempt(tierce_report(handle, TIERCE_REPORT_HOST, &value)))
        require_whole_json();
    require(tierce_invalidate(cache, "0", 1) == TIERCE_OK);
    for (int key = 0; key < 2; key++)
        if (attempt(tierce_explain(cache, keys[key].data, 1, &value)))
            require_whole_json();
}

static void receive(void *arg, const char *topic, const char *json)
{
    (void)arg, (void)topic, (void)json;
    callbacks++;
}

static void subscribe(void)
{
    callbacks = 0;
    if (attempt(tierce_subscribe(handle, "news", receive, NULL)) &&
        attempt(tierce_publish(handle, "news", "{}")))
        await_callbacks(1);
}

static void require_recovery(void)
{
    allocator_mend();
    open_handle();
    for (int round = 0; round < 2; round++) {
        for (int key = 0; key < KEYS; key++) {
            require(tierce_get(cache, keys[key].data, 1, &value) == TIERCE_OK);
            require_fresh(key, value.data, value.size);
        }
        /* An entry that had lost its tag would outlive this. */
        change_origin();
        require(tierce_invalidate_tag(cache, tag) == TIERCE_OK);
        forbid_older(0, KEYS);
    }
    assert_eventually(tierce_get(cache, "0", 1, &value) == TIERCE_OK &&
                      value.tier == TIERCE_TIER_L1);
}

static const struct step {
    const char *name;
    void (*run)(void);
    enum setting first, last; /* in the others, it allocates nothing new */
} steps[] = {
#define STEP(name, first, last)                                                                    \
    {                                                                                              \
#name, name, first, last                                                                   \
    }
    STEP(reopen, WITH_L2, WITH_L2),
    STEP(open_new_files, WITH_L2, WITH_L2),
    STEP(open_and_close_another, WITH_BUS, WITH_BUS),
    STEP(invalidate_and_load, ALONE, WITH_L2),
    STEP(invalidate_tag_and_load_many, ALONE, WITH_L2),
    STEP(put_each, ALONE, WITH_L2),
    STEP(clear_and_put_with_ticket, ALONE, WITH_L2),
    STEP(apply_batch, ALONE, WITH_L2),
    STEP(add_cache_and_update, ALONE, WITH_L2),
    STEP(publish, ALONE, WITH_BUS),
    STEP(expire_and_refresh, ALONE, WITH_L2),
    STEP(warm, ALONE, WITH_L2),
    STEP(iterate_and_evict, ALONE, WITH_L2),
    STEP(report_and_explain, ALONE, WITH_L2),
    STEP(subscribe, ALONE, WITH_BUS),
};

/* ---- Trials ---- */

static struct allocator_fault fault;

/* Runs `once` for each allocation, until it makes too few to reach the one that fails. */
static void try_each_allocation(const char *name, bool (*once)(const void *arg), const void *arg)
{
    require(chdir(support_directory()) == 0);
    if (setting == WITH_BUS)
        test_broker_start(&broker);
    configure("l2");
    long trials = 0;
    /* A call to the broker tries again until its timeout, so there the shortage must end. */
    const struct allocator_fault faults[] = {{.count = 1},
                                             {.count = setting == WITH_BUS ? 4 : LONG_MAX},
                                             {.in_background = true, .count = 1}};
    for (size_t i = 0; i < BASE_COUNT(faults); i++) {
        bool failed = true;
        for (fault = faults[i]; failed; fault.allowed++, trials += failed) {
            snprintf(trial, sizeof trial, "%s, setting %d, fault %zu after %ld allocations", name,
                     setting, i, fault.allowed);
            struct allocator_holdings before = allocator_holdings();
            open_handle();
            get_each();
            failed = once(arg);
            require_recovery();
            close_handle();
            struct allocator_holdings after = allocator_holdings();
            require(after.blocks == before.blocks && after.threads == before.threads);
            require(after.mapped_pages == before.mapped_pages);
            require(after.descriptors == before.descriptors);
        }
    }
    require(trials > 0);
    if (setting == WITH_BUS)
        test_broker_stop(&broker);
}

static bool take_step(const void *step)
{
    allocator_break(fault);
    ((const struct step *)step)->run();
    allocator_mend();
    return allocator_has_failed();
}

START_TEST(call_without_memory_gives_a_status_and_leaves_nothing_stale)
{
    const struct step *step = &steps[_i / SETTINGS];
    setting = _i % SETTINGS;
    if (setting >= step->first && setting <= step->last)
        try_each_allocation(step->name, take_step, step);
}
END_TEST

static bool call_in_child(const void *arg)
{
    (void)arg;
    enum {
        NONE_FAILED = 10,
        SOME_FAILED
    };
    change_origin();
    pid_t child = fork();
    if (child == 0) {
        allocator_break(fault);
        if (attempt(tierce_invalidate_tag(cache, tag)))
            forbid_older(0, KEYS);
        require_recovery();
        close_handle();
        struct allocator_holdings held = allocator_holdings();
        require(held.blocks == 0 && held.threads == 0);
        _exit(allocator_has_failed() ? SOME_FAILED : NONE_FAILED);
    }
    int status;
    require(waitpid(child, &status, 0) == child);
    require(WIFEXITED(status) && WEXITSTATUS(status) >= NONE_FAILED);
    require(WEXITSTATUS(status) <= SOME_FAILED);
    /* The child's later versions must not pass for new ones here. */
    require(tierce_clear(cache) == TIERCE_OK);
    return WEXITSTATUS(status) == SOME_FAILED;
}

START_TEST(forked_child_starts_once_it_has_memory)
{
    setting = _i;
    try_each_allocation("fork", call_in_child, NULL);
}
END_TEST

static bool change_from_another_host(const void *arg)
{
    (void)arg;
    tierce *other;
    require(open_another_host(&other) == TIERCE_OK);
    change_origin();
    allocator_break(fault);
    require(tierce_invalidate(tierce_cache_named(other, "c"), "0", 1) == TIERCE_OK);
    bool published = attempt(tierce_publish(other, "t", "{\"ids\": [1, 2]}"));
    if (attempt(tierce_sync(other, PATIENCE_MS)))
        forbid_older(0, published ? KEYS : 1);
    allocator_mend();
    get_each();
    tierce_close(other);
    return allocator_has_failed();
}

START_TEST(confirmed_change_holds_on_another_host)
{
    setting = WITH_BUS;
    try_each_allocation("sync", change_from_another_host, NULL);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("allocation", &tests);
    tcase_add_loop_test(tests, call_without_memory_gives_a_status_and_leaves_nothing_stale, 0,
                        (int)BASE_COUNT(steps) * SETTINGS);
    tcase_add_loop_test(tests, forked_child_starts_once_it_has_memory, 0, SETTINGS);
    tcase_add_test(tests, confirmed_change_holds_on_another_host);
    return suite;
}
