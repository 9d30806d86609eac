/* The figures: as a struct, as a report, over a host, and through on_event. */
#include <cJSON.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/handle.h"
#include "tests/support/broker.h"
#include "tests/support/rig.h"

/* A figure of the JSON report: a cache's, or with NULL the host's. */
static int64_t reported(struct rig *rig, unsigned flags, const char *cache, const char *name)
{
    assert_ok(tierce_report(rig->handle, flags, &rig->value));
    cJSON *report = cJSON_Parse(rig->value.data);
    const cJSON *owner =
        cache ? cJSON_GetObjectItem(cJSON_GetObjectItem(report, "caches"), cache) : report;
    const cJSON *figure = cJSON_GetObjectItem(owner, name);
    ck_assert_msg(cJSON_IsNumber(figure), "no %s in %.2000s", name, rig->value.data);
    int64_t value = (int64_t)figure->valuedouble;
    cJSON_Delete(report);
    return value;
}

static int64_t of_host(struct rig *rig, const char *name)
{
    return reported(rig, TIERCE_REPORT_HOST, "c", name);
}

START_TEST(each_get_is_counted_where_it_was_answered)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}"), *sibling = rig_open_sibling(rig);
    rig_put(sibling, "shared", "1");
    rig_origin_set(rig, "a", "1", NULL);
    const char *keys[] = {"a", "a", "a", "shared", "shared", "absent"};
    for (size_t i = 0; i < BASE_COUNT(keys); i++)
        rig_get(rig, keys[i]);
    rig->failing = true;
    rig_get(rig, "b");
    rig_get(rig, "b");

    tierce_stats stats = rig_stats(rig);
    ck_assert_uint_eq(stats.l1_hits, 3);
    ck_assert_uint_eq(stats.l2_hits, 1);
    ck_assert_uint_eq(stats.misses, 4);
    ck_assert_double_eq(stats.hit_rate, 0.5);
    ck_assert_uint_eq(stats.loads, 4);
    ck_assert_uint_eq(stats.load_errors, 2);
    ck_assert_uint_eq(stats.entries, 2);
    ck_assert_uint_eq(stats.l2_entries, 2);
    ck_assert_uint_gt(stats.bytes, 0);
    ck_assert_int_eq(reported(rig, 0, "c", "l1_hits"), 3);
    assert_contains(rig->value.data, "\"hit_rate\":0.5,");

    rig_invalidate(sibling, "a"); /* shows at once, with no get to follow the journal */
    ck_assert_uint_eq(rig_stats(rig).evicted_invalidated, 1);
    rig_invalidate(sibling, "shared");
    ck_assert_int_eq(reported(rig, 0, "c", "entries"), 0);
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(prometheus_text_passes_promtool_whatever_the_names)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}");
    assert_ok(tierce_cache_add(rig->handle, "q\"\\} é", "{}", NULL));
    rig_get(rig, "a");
    rig_get(rig, "b");
    unsigned flags = _i ? TIERCE_REPORT_HOST : 0;
    ck_assert_int_eq(reported(rig, flags, "q\"\\} é", "misses"), 0);
    assert_ok(tierce_report(rig->handle, TIERCE_REPORT_PROMETHEUS | flags, &rig->value));
    const char *text = rig->value.data;
    assert_contains(text, "\ntierce_misses_total{cache=\"c\"} 2\n");
    assert_contains(text, "\ntierce_misses_total{cache=\"q\\\"\\\\} é\"} 0\n");
    assert_contains(text, "\ntierce_load_seconds_bucket{cache=\"c\",le=\"0.0004\"} ");
    assert_contains(text, "\ntierce_load_seconds_bucket{cache=\"c\",le=\"+Inf\"} 2\n");
    assert_contains(text, "\ntierce_outbox_age_seconds 0\n");
    const char *argv[] = {"sh", "-c", "promtool check metrics", NULL};
    const struct command *promtool = command_run(text, argv);
    if (promtool->status == 127)
        puts("Skipped: promtool is not installed.");
    else
        assert_exit(promtool, 0);
    rig_close(rig);
}
END_TEST

START_TEST(the_host_keeps_the_counts_of_the_dead_but_not_their_entries)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}");
    rig_put(rig, "a", "1");
    rig_get(rig, "a");
    ck_assert_int_eq(of_host(rig, "l1_hits"), 1);

    pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < 4; i++)
            rig_get(rig, "a");
        tierce_cache_add(rig->handle, "its own", "{}", NULL);
        sleep(60);
        _exit(1);
    }
    assert_eventually(of_host(rig, "l1_hits") == 4 && of_host(rig, "entries") == 2);
    ck_assert_int_eq(of_host(rig, "processes"), 2);
    ck_assert_int_eq(reported(rig, 0, "c", "l1_hits"), 1);
    assert_eventually(of_host(rig, "l2_hits") == 1 && strstr(rig->value.data, "its own"));

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    ck_assert_int_eq(of_host(rig, "entries"), 1);
    ck_assert_int_eq(of_host(rig, "processes"), 1);
    ck_assert_int_eq(of_host(rig, "l1_hits"), 4);
    rig_close(rig);
}
END_TEST

START_TEST(a_short_lived_process_adds_its_counts_as_it_closes)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}");
    for (int i = 0; i < 3; i++) {
        struct rig *sibling = rig_open_sibling(rig);
        rig_get(sibling, "absent");
        rig_close(sibling);
    }
    ck_assert_int_eq(of_host(rig, "misses"), 3);
    ck_assert_int_eq(of_host(rig, "loads"), 3);
    rig_close(rig);
}
END_TEST

START_TEST(a_forked_child_counts_from_zero)
{
    struct rig *rig = rig_open(_i, "{}");
    rig_put(rig, "a", "1");
    rig_get(rig, "a");
    rig_get(rig, "b");
    pid_t child = fork();
    if (child == 0) {
        tierce_stats first = rig_stats(rig);
        rig_get(rig, "b");
        _exit(first.l1_hits || first.misses || first.entries || rig_stats(rig).misses != 1);
    }
    support_await_child(child);
    rig_close(rig);
}
END_TEST

START_TEST(the_bus_figures_show_an_outage)
{
    struct test_broker broker;
    test_broker_start(&broker);
    struct rig *rig = rig_open_document(
        "{'bus': {'broker': '%s', 'max_staleness': '300ms'}, 'caches': {'c': {}}}",
        broker.endpoint);
    assert_ok(tierce_publish(rig->handle, "t", "{}"));
    assert_eventually(rig_stats(rig).bus_events == 1 && rig_stats(rig).lease_left_ms > 0);

    test_broker_kill(&broker);
    rig_invalidate(rig, "a");
    assert_eventually(rig_stats(rig).outbox_age_ms > 100 && rig_stats(rig).lease_left_ms == 0);
    ck_assert_int_gt(reported(rig, 0, NULL, "outbox_age_ms"), 100);
    test_broker_restart(&broker);
    assert_eventually(rig_stats(rig).outbox_age_ms == 0 && rig_stats(rig).lease_left_ms > 0);
    rig_close(rig);
    test_broker_stop(&broker);
}
END_TEST

static atomic_bool relay_released;

static tierce_status hold_relay(void *arg, const char *topic, const char *json,
                                tierce_evictions *evictions)
{
    (void)arg, (void)topic, (void)json, (void)evictions;
    while (!relay_released)
        usleep(200);
    return TIERCE_OK;
}

START_TEST(an_event_that_is_not_yet_applied_is_lag)
{
    struct test_broker broker;
    test_broker_start(&broker);
    char config[256];
    snprintf(config, sizeof config,
             "{\"bus\": {\"broker\": \"%s\"}, \"caches\": {\"c\": {}}, \"rules\": [{\"topic\": "
             "\"t\", \"cache\": \"c\", \"function\": \"hold\"}]}",
             broker.endpoint);
    struct rig rig = {0};
    tierce_options options = {.functions = &(tierce_key_function){"hold", hold_relay},
                              .function_count = 1};
    assert_ok(tierce_open_with(config, &options, &rig.handle));
    rig.cache = tierce_cache_named(rig.handle, "c");
    assert_eventually(rig_stats(&rig).lease_left_ms > 0);
    assert_exit(run_tierce("publish", "--broker", broker.endpoint, "t", "{}"), 0);
    assert_eventually(rig_stats(&rig).bus_lag == 1);
    relay_released = true;
    assert_eventually(rig_stats(&rig).bus_lag == 0);
    tierce_close(rig.handle);
    test_broker_stop(&broker);
}
END_TEST

START_TEST(wrong_arguments_are_refused)
{
    struct rig *rig = rig_open(RIG_L1, "{}");
    ck_assert_int_eq(tierce_get_stats(NULL, &(tierce_stats){0}), TIERCE_INVALID);
    ck_assert_int_eq(tierce_get_stats(rig->cache, NULL), TIERCE_INVALID);
    ck_assert_int_eq(tierce_report(NULL, 0, &rig->value), TIERCE_INVALID);
    ck_assert_int_eq(tierce_report(rig->handle, 0, NULL), TIERCE_INVALID);
    ck_assert_int_eq(tierce_report(rig->handle, 4, &rig->value), TIERCE_INVALID);
    rig_close(rig);
}
END_TEST

/* ---- on_event ---- */

static struct {
    tierce *handle;
    _Atomic(tierce_cache *) cache;
    _Atomic uint64_t misses, expired, size, invalidated, critical, others;
} heard;

static void on_event(void *arg, const tierce_event *event)
{
    (void)arg;
    char text[64];
    snprintf(text, sizeof text, "%d %s %s", (int)event->kind, event->cache ? event->cache : "-",
             event->cause);
    /* These take every lock that the keeper might have held. */
    bool usable = tierce_get_stats(heard.cache, &(tierce_stats){0}) == TIERCE_OK &&
                  tierce_invalidate(heard.cache, "other", 5) == TIERCE_OK &&
                  tierce_cache_add(heard.handle, "c", "{}", NULL) == TIERCE_INVALID;
    *(!usable                                ? &heard.others
      : strcmp(text, "0 c not_cached") == 0  ? &heard.misses
      : strcmp(text, "1 c expired") == 0     ? &heard.expired
      : strcmp(text, "1 c size") == 0        ? &heard.size
      : strcmp(text, "2 c invalidated") == 0 ? &heard.invalidated
      : strcmp(text, "3 - critical") == 0    ? &heard.critical
                                             : &heard.others) += event->count;
}

static void open_with_events(void)
{
    assert_ok(tierce_open_with("{\"memory\": {\"watch\": false}, \"caches\": {\"c\": "
                               "{\"max_entries\": 2, \"policy\": \"lru\", \"ttl\": \"1m\"}}}",
                               &(tierce_options){.on_event = on_event}, &heard.handle));
    heard.cache = tierce_cache_named(heard.handle, "c");
}

START_TEST(on_event_hears_each_count_once_with_its_cause)
{
    support_freeze_clock();
    open_with_events();
    for (const char *key = "abcde"; *key; key++)
        assert_ok(tierce_put(heard.cache, key, 1, "1", 1, NULL));
    assert_ok(tierce_invalidate(heard.cache, "e", 1));
    assert_eventually(heard.size == 3 && heard.invalidated == 1);
    support_advance_ms(61000);
    heard.handle->pressure = 2;
    assert_eventually(heard.expired == 1 && heard.critical == 1);
    tierce_close(heard.handle);
    ck_assert_uint_eq(heard.size + heard.invalidated + heard.expired + heard.critical, 6);
    ck_assert_uint_eq(heard.misses + heard.others, 0);
}
END_TEST

START_TEST(closing_tells_on_event_what_is_left)
{
    open_with_events();
    tierce_value value = {0};
    for (int i = 0; i < 7; i++)
        ck_assert_int_eq(tierce_get(heard.cache, "a", 1, &value), TIERCE_NOT_FOUND);
    tierce_value_free(&value);
    tierce_close(heard.handle);
    ck_assert_uint_eq(heard.misses, 7);
    ck_assert_uint_eq(heard.others, 0);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("stats", &tests);
    tcase_add_test(tests, each_get_is_counted_where_it_was_answered);
    tcase_add_loop_test(tests, prometheus_text_passes_promtool_whatever_the_names, 0, 2);
    tcase_add_test(tests, the_host_keeps_the_counts_of_the_dead_but_not_their_entries);
    tcase_add_test(tests, a_short_lived_process_adds_its_counts_as_it_closes);
    tcase_add_loop_test(tests, a_forked_child_counts_from_zero, RIG_L1, RIG_L1_L2 + 1);
    tcase_add_test(tests, the_bus_figures_show_an_outage);
    tcase_add_test(tests, an_event_that_is_not_yet_applied_is_lag);
    tcase_add_test(tests, wrong_arguments_are_refused);
    tcase_add_test(tests, on_event_hears_each_count_once_with_its_cause);
    tcase_add_test(tests, closing_tells_on_event_what_is_left);
    return suite;
}
