/* Hosts of real processes around a real broker, through faults of each. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "core/relay.h"
#include "tests/support/broker.h"
#include "tests/support/worker.h"

static struct test_broker broker;

static void start_broker(void)
{
    test_broker_start(&broker);
}

static void kill_broker(void)
{
    if (broker.pid)
        test_broker_kill(&broker);
}

static struct rig *plan_host_with(const char *endpoint, const char *staleness, const char *name,
                                  const char *l2_size)
{
    return rig_plan(
        "{'l2': {'path': '%s', 'max_size': '%s'}, 'bus': {'broker': '%s', 'max_staleness': '%s', "
        "'host_name': '%s', 'timeout': '30s'}, 'caches': {'c': {}}, 'rules': [{'topic': "
        "'quality:updated', 'cache': 'c', 'key': '{id}'}, {'topic': 'tag', 'cache': 'c', 'tag': "
        "'{id}'}, {'topic': 'deploy:*', 'cache': 'c', 'clear': true}]}",
        support_directory(), l2_size, endpoint, staleness, name);
}

static struct rig *plan_host(void)
{
    return plan_host_with(broker.endpoint, "60s", "host", "64MiB");
}

/* Once it has been in touch with the broker, however busy the machine. */
static struct worker *start_synced(struct rig *host)
{
    struct worker *worker = worker_start(host);
    assert_done(worker, task_sync, "30000");
    return worker;
}

static void fill(struct rig *host, struct worker *worker, const char *key)
{
    rig_origin_set(host, key, "old", key);
    ck_assert_str_eq(worker_get(worker, key), "old");
    rig_origin_set(host, key, "new", key);
}

#define publish(...) assert_exit(run_tierce("publish", "--broker", broker.endpoint, __VA_ARGS__), 0)

/* Events for the keys 0 to count - 1. */
static void flood(int count)
{
    struct base_buffer lines = {0};
    for (int id = 0; id < count; id++)
        base_buffer_printf(&lines, "{\"id\": %d}\n", id);
    assert_exit(run_tierce_with_input(lines.data, "publish", "--broker", broker.endpoint,
                                      "quality:updated", "-"),
                0);
    base_buffer_free(&lines);
}

/* ---- Events ---- */

START_TEST(an_event_empties_every_tier_of_every_process)
{
    const char *events[][2] = {{"quality:updated", "{\"id\": \"k\"}"},
                               {"tag", "{\"id\": \"k\"}"},
                               {"deploy:web", "{}"},
                               {"quality:updated", "{\"no id\": 1}"}};
    struct rig *hosts[] = {plan_host(), plan_host()};
    struct worker *workers[4];
    for (int i = 0; i < 4; i++)
        workers[i] = start_synced(hosts[i / 2]);
    for (int i = 0; i < 4; i++)
        fill(hosts[i / 2], workers[i], "k");
    publish("--wait", events[_i][0], events[_i][1]);
    for (int i = 0; i < 4; i++) {
        ck_assert_str_eq(worker_get(workers[i], "k"), "new");
        ck_assert_int_eq(workers[i]->tier, i % 2 ? TIERCE_TIER_L2 : TIERCE_TIER_ORIGIN);
    }
    assert_eventually(hosts[0]->warnings == (_i == 3));
    for (int i = 0; i < 4; i++)
        worker_stop(workers[i]);
}
END_TEST

START_TEST(ids_keep_their_digits_and_topics_match_exactly)
{
    const char *gone[] = {"9007199254740993", "1234567890123460", "42"};
    const char *kept[] = {"9007199254740992", "1234567890123456", "1.23456789012346e+15", "42.0",
                          "other"};
    struct rig *host = plan_host();
    struct worker *worker = start_synced(host);
    for (size_t i = 0; i < BASE_COUNT(gone); i++)
        fill(host, worker, gone[i]);
    for (size_t i = 0; i < BASE_COUNT(kept); i++)
        fill(host, worker, kept[i]);

    publish("quality:updated", "{\"id\": 9007199254740993}");
    publish("quality:updated", "{\"id\": 1234567890123460}");
    publish("quality:updated2", "{\"id\": \"other\"}");
    assert_exit(
        run_tierce("publish", "--broker", broker.endpoint, "quality:updated", "{\"id\": \"other\""),
        2);
    publish("--wait", "quality:updated", _i ? "{\"id\": 42.0}" : "{\"id\": \"42\"}");
    for (size_t i = 0; i < BASE_COUNT(gone); i++)
        ck_assert_str_eq(worker_get(worker, gone[i]), "new");
    for (size_t i = 0; i < BASE_COUNT(kept); i++)
        ck_assert_str_eq(worker_get(worker, kept[i]), "old");
    worker_stop(worker);
}
END_TEST

START_TEST(a_put_survives_the_echo_of_its_own_host)
{
    struct rig *host = plan_host();
    struct worker *writer = start_synced(host), *sibling = start_synced(host);
    test_broker_pause(&broker);
    assert_done(sibling, task_invalidate, "k");
    assert_done(writer, task_put, "k=kept");
    test_broker_resume(&broker);
    assert_done(writer, task_publish, "quality:updated={\"id\": \"j\"}");
    assert_done(writer, task_put, "j=kept");
    assert_done(writer, task_sync, "30000");
    assert_eventually(worker_figure(writer, "bus_events") >= 4);
    ck_assert_str_eq(worker_peek(sibling, "k"), "kept");
    ck_assert_str_eq(worker_peek(sibling, "j"), "kept");
    worker_stop(writer);
    worker_stop(sibling);
}
END_TEST

START_TEST(a_thousand_one_shot_publishes_are_all_applied)
{
    struct rig *host = plan_host();
    struct worker *worker = start_synced(host);
    fill(host, worker, "999");
    enum {
        AT_ONCE = 4
    };
    for (int first = 0; first < 1000; first += AT_ONCE) {
        struct command commands[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++) {
            char event[32];
            snprintf(event, sizeof event, "{\"id\": %d}", first + i);
            command_start(
                &commands[i], NULL,
                TIERCE_ARGV("publish", "--broker", broker.endpoint, "quality:updated", event));
        }
        for (int i = 0; i < AT_ONCE; i++) {
            ck_assert_int_eq(command_wait(&commands[i]), 0);
            command_free(&commands[i]);
        }
    }
    assert_done(worker, task_sync, "30000");
    ck_assert_int_eq(worker_figure(worker, "bus_events"), 1000);
    ck_assert_str_eq(worker_get(worker, "999"), "new");
    worker_stop(worker);
    test_broker_stop(&broker);
    assert_exit(run_tierce("publish", "--broker", broker.endpoint, "--timeout", "200ms",
                           "quality:updated", "{}"),
                3);
}
END_TEST

/* ---- Restarts ---- */

START_TEST(a_restarted_host_replays_before_its_first_get)
{
    struct rig *host = plan_host();
    struct worker *worker = start_synced(host);
    fill(host, worker, "k");
    fill(host, worker, "untouched");
    (_i & 1 ? worker_kill : worker_stop)(worker);
    publish("tag", "{\"id\": \"k\"}");
    if (_i & 2)
        test_broker_restart(&broker);

    worker = worker_start(host);
    ck_assert_str_eq(worker_get(worker, "k"), "new");
    ck_assert_str_eq(worker_get(worker, "untouched"), "old");
    ck_assert_int_eq(worker->tier, TIERCE_TIER_L2);
    worker_stop(worker);
}
END_TEST

START_TEST(a_host_drops_everything_when_the_brokers_log_is_lost)
{
    struct rig *host = plan_host();
    struct worker *worker = start_synced(host);
    fill(host, worker, "k");
    test_broker_kill(&broker);
    broker.data = support_directory();
    test_broker_restart(&broker);
    assert_done(worker, task_sync, "30000");
    assert_eventually(worker_figure(worker, "bus_flushes") == 1);
    ck_assert_str_eq(worker_get(worker, "k"), "new");
    worker_stop(worker);
}
END_TEST

START_TEST(a_stopped_subscriber_replays_a_flood)
{
    support_freeze_clock();
    struct rig *host = plan_host_with(broker.endpoint, "5s", "host", "64MiB");
    struct worker *worker = start_synced(host);
    const char *keys[] = {"0", "100000", "199999"};
    for (int i = 0; i < 3; i++)
        fill(host, worker, keys[i]);
    fill(host, worker, "untouched");
    worker_pause(worker);
    flood(200000);
    support_advance_ms(5000);
    worker_ask(worker, rig_get, keys[2]);
    worker_resume(worker);
    ck_assert_str_eq(worker_answer(worker), "new");

    assert_eventually(worker_figure(worker, "bus_events") == 200000);
    assert_done(worker, task_sync, "30000");
    for (int i = 0; i < 2; i++)
        ck_assert_str_eq(worker_get(worker, keys[i]), "new");
    assert_eventually(strcmp(worker_peek(worker, "untouched"), "old") == 0);
    ck_assert_int_eq(worker->tier, TIERCE_TIER_L1);
    ck_assert_uint_ge(worker_figure(worker, "bus_gaps"), 1);
    ck_assert_uint_eq(worker_figure(worker, "bus_flushes"), 0);
    worker_stop(worker);
}
END_TEST

/* ---- The lease and confirmation ---- */

START_TEST(a_silent_partition_is_bounded_by_the_lease)
{
    support_freeze_clock();
    struct test_proxy proxy;
    test_proxy_start(&proxy, &broker);
    struct rig *host = plan_host_with(proxy.endpoint, "1s", "host", "64MiB");
    struct worker *worker = start_synced(host), *sibling = worker_start(host);
    fill(host, worker, "k");
    fill(host, worker, "unread");
    fill(host, worker, "untouched");
    test_proxy_swallow(&proxy);
    assert_eventually(host->warnings > 0);
    publish("quality:updated", "{\"id\": [\"k\", \"unread\"]}");

    support_advance_ms(900);
    ck_assert_str_eq(worker_get(worker, "k"), "old");
    support_advance_ms(100);
    host->loads = 0;
    for (int i = 0; i < 3; i++) {
        ck_assert_str_eq(worker_get(worker, "k"), "new");
        ck_assert_str_eq(worker_get(sibling, "k"), "new");
    }
    ck_assert_int_eq(host->loads, 1);
    ck_assert_str_eq(worker_peek(worker, "untouched"), "(not found)");

    test_proxy_heal(&proxy);
    assert_eventually(strcmp(worker_peek(worker, "untouched"), "old") == 0);
    ck_assert_str_eq(worker_peek(worker, "unread"), "(not found)");
    worker_stop(worker);
    worker_stop(sibling);
    test_proxy_stop(&proxy);
}
END_TEST

static const char *task_sync_and_say(struct rig *rig, const char *argument)
{
    (void)argument;
    return tierce_sync(rig->handle, 30000) == TIERCE_OK ? tierce_last_error() : "failed";
}

START_TEST(a_sync_names_the_host_that_does_not_confirm)
{
    struct worker *writer = start_synced(plan_host());
    struct rig *host = plan_host_with(broker.endpoint, _i ? "2s" : "60s", "sleepy", "64MiB");
    struct worker *sleeper = start_synced(host);
    fill(host, sleeper, "k");
    worker_pause(sleeper);
    assert_done(writer, task_invalidate, "k");
    if (_i) {
        assert_contains(worker_do(writer, task_sync_and_say, ""), "sleepy");
        worker_ask(sleeper, rig_get, "k");
        worker_resume(sleeper);
        ck_assert_str_eq(worker_answer(sleeper), "new");
    } else {
        assert_eventually(strstr(worker_do(writer, task_sync, "300"), "sleepy"));
        worker_resume(sleeper);
        assert_done(writer, task_sync, "30000");
        ck_assert_str_eq(worker_get(sleeper, "k"), "new");
    }
    worker_stop(sleeper);
    worker_stop(writer);
}
END_TEST

START_TEST(nobody_waits_for_a_host_that_has_left)
{
    struct worker *writer = start_synced(plan_host());
    struct rig *host = plan_host();
    struct worker *relay = start_synced(host), *last = start_synced(host);
    worker_stop(relay);
    worker_stop(last);
    assert_done(writer, task_clear, "");
    ck_assert_str_eq(worker_do(writer, task_sync_and_say, ""), "");
    worker_stop(writer);
}
END_TEST

/* ---- The outbox and the relay ---- */

START_TEST(changes_hold_at_home_while_the_broker_is_paused)
{
    struct rig *host = plan_host();
    struct worker *writer = start_synced(host), *sibling = worker_start(host);
    fill(host, sibling, "k");
    fill(host, sibling, "j");
    test_broker_pause(&broker);
    assert_done(writer, task_put, "k=put");
    assert_done(writer, task_invalidate, "j");
    ck_assert_str_eq(worker_get(sibling, "k"), "put");
    ck_assert_str_eq(worker_get(writer, "k"), "put");
    ck_assert_str_eq(worker_get(sibling, "j"), "new");
    assert_contains(worker_do(writer, task_sync, "50"), "has not acknowledged");
    test_broker_resume(&broker);
    worker_stop(writer);
    worker_stop(sibling);
}
END_TEST

static const char *task_lap_the_journal(struct rig *rig, const char *argument)
{
    (void)argument;
    for (int key = 0; key < 20000; key++)
        tierce_invalidate(rig->cache, &key, sizeof key);
    return "ok";
}

enum {
    KEPT,
    LAPPED,
    DELETED
};

START_TEST(a_change_outlives_its_process_and_a_broker_outage)
{
    struct rig *near = plan_host_with(broker.endpoint, "2s", "near", "4MiB"), *far = plan_host();
    struct worker *writer = start_synced(near), *reader = start_synced(far);
    fill(far, reader, "k");
    fill(far, reader, "untouched");
    test_broker_kill(&broker);
    assert_done(writer, task_invalidate, "k");
    if (_i == LAPPED)
        assert_done(writer, task_lap_the_journal, "");
    if (_i == DELETED) {
        char path[128];
        ck_assert_int_eq(sscanf(near->config, "{\"l2\": {\"path\": \"%127[^\"]", path), 1);
        assert_exit(command_run(NULL, (const char *[]){"mv", path, support_directory(), NULL}), 0);
        assert_eventually(worker_figure(writer, "l2_faults") > 0);
    }
    worker_kill(writer);
    test_broker_restart(&broker);

    writer = worker_start(near);
    assert_done(writer, task_sync, "30000");
    ck_assert_str_eq(worker_get(reader, "k"), "new");
    ck_assert_str_eq(worker_get(reader, "untouched"), _i == KEPT ? "old" : "new");
    worker_stop(writer);
    worker_stop(reader);
}
END_TEST

START_TEST(closing_drains_the_outbox)
{
    struct rig *far = plan_host();
    struct worker *reader = start_synced(far);
    struct worker *alone =
        start_synced(rig_plan("{'bus': {'broker': '%s'}, 'caches': {'c': {}}}", broker.endpoint));
    fill(far, reader, "k");
    assert_done(alone, task_invalidate_tag, "k");
    worker_stop(alone);
    assert_eventually(strcmp(worker_get(reader, "k"), "new") == 0);
    worker_stop(reader);
}
END_TEST

START_TEST(another_process_relays_when_the_relay_dies_or_stops)
{
    struct rig *host = plan_host();
    struct worker *relay = start_synced(host), *sibling = worker_start(host);
    fill(host, sibling, "k");
    fill(host, sibling, "untouched");
    if (_i)
        worker_kill(relay);
    else
        worker_pause(relay);
    publish("--wait", "--timeout", "30s", "quality:updated", "{\"id\": \"k\"}");
    ck_assert_str_eq(worker_get(sibling, "k"), "new");
    ck_assert_str_eq(worker_get(sibling, "untouched"), "old");
    if (!_i) {
        worker_resume(relay);
        ck_assert_str_eq(worker_get(relay, "k"), "new");
        worker_stop(relay);
    }
    worker_stop(sibling);
}
END_TEST

START_TEST(a_cache_of_scope_host_keeps_its_changes_and_needs_no_lease)
{
    support_freeze_clock();
    struct rig *hosts[2];
    struct worker *workers[2];
    for (int i = 0; i < 2; i++) {
        hosts[i] = rig_plan("{'bus': {'broker': '%s'}, 'caches': {'c': {'scope': 'host'}}}",
                            broker.endpoint);
        workers[i] = start_synced(hosts[i]);
    }
    fill(hosts[1], workers[1], "k");
    assert_done(workers[0], task_clear, "");
    assert_done(workers[0], task_sync, "30000");
    test_broker_kill(&broker);
    support_advance_ms(3600000);
    ck_assert_str_eq(worker_get(workers[1], "k"), "old");
    worker_stop(workers[0]);
    worker_stop(workers[1]);
}
END_TEST

static uint64_t opening_ms;

static void *open_and_put(void *rig)
{
    uint64_t began_ms = base_real_ms();
    rig_connect(rig, rig);
    opening_ms = base_real_ms() - began_ms;
    rig_put(rig, "k", "first");
    return NULL;
}

START_TEST(a_put_on_a_new_host_survives_a_broker_that_is_just_starting)
{
    test_broker_stop(&broker);
    struct rig *rig = plan_host();
    pthread_t opener;
    ck_assert_int_eq(pthread_create(&opener, NULL, open_and_put, rig), 0);
    assert_eventually(rig->warnings > 0);
    test_broker_restart(&broker);
    pthread_join(opener, NULL);
    assert_ok(tierce_sync(rig->handle, 30000));
    if (opening_ms < CORE_FIRST_CONTACT_MS) /* else the broker was too slow for it */
        ck_assert_str_eq(rig_peek(rig, "k"), "first");
    rig_close(rig);
}
END_TEST

START_TEST(a_host_is_cleared_by_its_first_contact)
{
    test_broker_stop(&broker);
    struct rig *rig = plan_host();
    open_and_put(rig);
    ck_assert_str_eq(rig_peek(rig, "k"), "first");
    test_broker_restart(&broker);
    assert_ok(tierce_sync(rig->handle, 30000));
    assert_eventually(strcmp(rig_peek(rig, "k"), "(not found)") == 0);
    rig_close(rig);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("fleet", &tests);
    tcase_add_checked_fixture(tests, start_broker, kill_broker);
    tcase_add_loop_test(tests, an_event_empties_every_tier_of_every_process, 0, 4);
    tcase_add_loop_test(tests, ids_keep_their_digits_and_topics_match_exactly, 0, 2);
    tcase_add_test(tests, a_put_survives_the_echo_of_its_own_host);
    tcase_add_test(tests, a_thousand_one_shot_publishes_are_all_applied);
    tcase_add_loop_test(tests, a_restarted_host_replays_before_its_first_get, 0, 4);
    tcase_add_test(tests, a_host_drops_everything_when_the_brokers_log_is_lost);
    tcase_add_test(tests, a_stopped_subscriber_replays_a_flood);
    tcase_add_test(tests, a_silent_partition_is_bounded_by_the_lease);
    tcase_add_loop_test(tests, a_sync_names_the_host_that_does_not_confirm, 0, 2);
    tcase_add_test(tests, nobody_waits_for_a_host_that_has_left);
    tcase_add_test(tests, changes_hold_at_home_while_the_broker_is_paused);
    tcase_add_loop_test(tests, a_change_outlives_its_process_and_a_broker_outage, 0, 3);
    tcase_add_test(tests, a_put_on_a_new_host_survives_a_broker_that_is_just_starting);
    tcase_add_test(tests, a_host_is_cleared_by_its_first_contact);
    tcase_add_test(tests, closing_drains_the_outbox);
    tcase_add_loop_test(tests, another_process_relays_when_the_relay_dies_or_stops, 0, 2);
    tcase_add_test(tests, a_cache_of_scope_host_keeps_its_changes_and_needs_no_lease);
    return suite;
}
