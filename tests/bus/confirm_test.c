/* Leases and confirmation, against the real broker. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/util.h"
#include "bus/line.h"
#include "tests/bus/rig.h"

enum {
    HOUR_MS = 3600000, /* as a staleness: no lease lapses, and no ping comes unasked */
    PATIENT_MS = 20000
};

static struct test_broker broker;
static struct rig_host sender, web, other;
static struct base_buffer names;
static pthread_t waiter;
static atomic_bool confirmed;

static void start(void)
{
    test_broker_start(&broker);
    rig_connect(&sender, broker.endpoint, NULL, HOUR_MS);
}

static void stop(void)
{
    rig_close(&sender, false);
    base_buffer_free(&names);
    test_broker_stop(&broker);
}

static void *confirm(void *arg)
{
    assert_ok(bus_confirm(sender.bus, PATIENT_MS, &names));
    confirmed = true;
    return arg;
}

static void start_waiting(void)
{
    ck_assert_int_eq(pthread_create(&waiter, NULL, confirm, NULL), 0);
}

static void assert_confirmed_by(struct rig_host *host)
{
    step_until(host, confirmed);
    pthread_join(waiter, NULL);
    ck_assert_str_eq(names.data, "");
}

/* Tries again if the broker was too slow to answer at all. */
static void assert_held_up_by(const char *expected)
{
    uint64_t timeout_ms = 20;
    do
        ck_assert_int_eq(bus_confirm(sender.bus, timeout_ms *= 2, &names), TIERCE_TIMEOUT);
    while (!strstr(tierce_last_error(), "not confirmed"));
    ck_assert_str_eq(names.data, expected);
    assert_contains(tierce_last_error(), expected);
}

static void assert_nobody_is_waited_for(void)
{
    rig_publish(&sender, 1, 0);
    assert_ok(bus_confirm(sender.bus, PATIENT_MS, &names));
    ck_assert_str_eq(names.data, "");
}

/* A relay of host 1 that sends one ping, of the test's making, and hangs up. */
static void send_ping(struct bus_ping ping)
{
    struct bus_line line = {0};
    ck_assert(bus_line_dial(&line, bus_dialer_of(sender.bus)));
    struct bus_frame frame = {BUS_FRAME_PING, .ping = ping, .payload = "web", .payload_size = 3};
    bus_line_send(&line, &frame);
    assert_eventually(bus_line_receive(&line, &frame));
    bus_line_drop(&line, NULL);
}

static void ping_once(uint64_t relay, enum bus_ping_purpose purpose, uint64_t opened_ns,
                      uint64_t lease_ms)
{
    send_ping((struct bus_ping){purpose, relay, 1, opened_ns, base_real_ns(), lease_ms});
}

START_TEST(late_farewell_leaves_the_lease_of_a_host_that_came_back)
{
    uint64_t left_ns = base_real_ns();
    ping_once(2, BUS_PING_FOLLOW, base_real_ns(), HOUR_MS);
    ping_once(2, BUS_PING_RETIRE, left_ns, HOUR_MS);
    send_ping((struct bus_ping){BUS_PING_LEAVE, 1, 1, left_ns, left_ns, HOUR_MS});
    rig_publish(&sender, 1, 0);
    assert_held_up_by("web (0000000000000001)");
}
END_TEST

START_TEST(wait_ends_once_every_host_has_applied)
{
    rig_join(&web, broker.endpoint, "web", 1, HOUR_MS);
    rig_join(&other, broker.endpoint, "api", 2, HOUR_MS);
    rig_publish(&sender, 1, 0);
    assert_held_up_by("web (0000000000000001), api (0000000000000002)");
    start_waiting();
    step_until(&other, other.applied);
    ck_assert(!confirmed);
    assert_confirmed_by(&web);
    ck_assert_uint_eq(web.applied, 1);
    rig_close(&web, true);
    rig_close(&other, true);
}
END_TEST

START_TEST(hundred_hosts_confirm)
{
    static struct rig_host hosts[100];
    for (size_t i = 0; i < BASE_COUNT(hosts); i++) {
        hosts[i].bus = sender.bus;
        rig_follow(&hosts[i], i + 1);
        step_until(&hosts[i], hosts[i].syncs);
    }
    rig_publish(&sender, 1000, 10);
    start_waiting();
    for (size_t i = 0; !confirmed; i = (i + 1) % BASE_COUNT(hosts))
        bus_link_step(hosts[i].link, -1, i == 0);
    pthread_join(waiter, NULL);
    for (size_t i = 0; i < BASE_COUNT(hosts); i++) {
        ck_assert_uint_eq(hosts[i].applied, 1000);
        hosts[i].bus = NULL;
        rig_close(&hosts[i], true);
    }
}
END_TEST

START_TEST(listeners_and_hosts_that_left_are_not_waited_for)
{
    rig_join(&other, broker.endpoint, "watcher", 0, HOUR_MS);
    rig_join(&web, broker.endpoint, "web", 1, HOUR_MS);
    rig_close(&web, true);
    assert_nobody_is_waited_for();
    test_broker_restart(&broker);
    assert_nobody_is_waited_for();
    rig_close(&other, false);
}
END_TEST

START_TEST(silent_host_is_waited_for_until_its_lease_has_run_from_the_event)
{
    const uint64_t lease_ms = 300;
    uint64_t joined_ms = base_real_ms();
    ping_once(7, BUS_PING_FOLLOW, 0, lease_ms);
    uint64_t heard_ms = base_real_ms();
    assert_eventually(base_real_ms() > heard_ms + lease_ms / 3);
    uint64_t published_ms = base_real_ms();
    rig_publish(&sender, 1, 0);
    assert_ok(bus_confirm(sender.bus, PATIENT_MS, &names));
    /* On a machine so busy that two leases have passed, either verdict is right. */
    if (names.size || base_real_ms() < joined_ms + 2 * lease_ms) {
        ck_assert_str_eq(names.data, "web (0000000000000001)");
        ck_assert_uint_ge(base_real_ms(), published_ms + lease_ms);
    }
    while (names.size) {
        ck_assert_uint_lt(base_real_ms(), heard_ms + PATIENT_MS);
        rig_publish(&sender, 1, 0);
        assert_ok(bus_confirm(sender.bus, PATIENT_MS, &names));
    }
}
END_TEST

START_TEST(stopped_broker_does_not_take_its_hosts_for_gone)
{
    const uint64_t lease_ms = 150;
    uint64_t joined_ms = base_real_ms();
    ping_once(7, BUS_PING_FOLLOW, 0, lease_ms);
    test_broker_pause(&broker);
    uint64_t paused_ms = base_real_ms();
    assert_eventually(base_real_ms() > paused_ms + 3 * lease_ms);
    uint64_t resumed_ms = base_real_ms();
    test_broker_resume(&broker);
    rig_publish(&sender, 1, 0);
    assert_ok(bus_confirm(sender.bus, PATIENT_MS, &names));
    if (paused_ms - joined_ms + base_real_ms() - resumed_ms < 2 * lease_ms)
        ck_assert_str_eq(names.data, "web (0000000000000001)");
}
END_TEST

START_TEST(lease_and_wait_outlast_a_killed_broker)
{
    rig_join(&web, broker.endpoint, "web", 1, HOUR_MS);
    rig_publish(&sender, 1, 0);
    test_broker_restart(&broker);
    assert_held_up_by("web (0000000000000001)");
    start_waiting();
    test_broker_restart(&broker);
    assert_confirmed_by(&web);
    ck_assert(web.applied == 1 && web.losses == 1);
    rig_close(&web, true);
}
END_TEST

START_TEST(broker_without_history_waits_for_hosts_to_call_in)
{
    rig_join(&web, broker.endpoint, "web", 1, HOUR_MS);
    rig_publish(&sender, 5, 0);
    broker.data = support_directory();
    uint64_t started_ms = base_real_ms();
    test_broker_restart(&broker);
    test_broker_restart(&broker);
    start_waiting();
    assert_confirmed_by(&web);
    ck_assert_uint_ge(base_real_ms(), started_ms + 1000);
    ck_assert_uint_eq(web.losses, 2);
    rig_close(&web, true);
}
END_TEST

START_TEST(replaced_relay_cannot_cancel_or_shorten_its_successors_lease)
{
    uint64_t opened_ns = base_real_ns();
    ping_once(7, BUS_PING_FOLLOW, opened_ns, 1);
    ping_once(8, BUS_PING_FOLLOW, base_real_ns(), HOUR_MS);
    if (_i)
        test_broker_restart(&broker);
    ping_once(7, BUS_PING_FOLLOW, opened_ns, 1);
    ping_once(7, BUS_PING_LEAVE, opened_ns, 1);
    rig_publish(&sender, 1, 0);
    assert_held_up_by("web (0000000000000001)");
}
END_TEST

START_TEST(newer_relay_cannot_cancel_the_lease_of_one_that_is_connected)
{
    rig_join(&web, broker.endpoint, "web", 1, HOUR_MS);
    ping_once(8, BUS_PING_LEAVE, base_real_ns(), HOUR_MS);
    rig_publish(&sender, 1, 0);
    assert_held_up_by("web (0000000000000001)");
    rig_close(&web, true);
}
END_TEST

START_TEST(lease_passes_from_relay_to_relay_and_ends_with_the_last)
{
    rig_join(&web, broker.endpoint, "web", 1, HOUR_MS);
    rig_close(&web, false);
    rig_publish(&sender, 1, 0);
    assert_held_up_by("web (0000000000000001)");
    rig_join(&web, broker.endpoint, "web", 1, HOUR_MS);
    rig_close(&web, true);
    assert_nobody_is_waited_for();
}
END_TEST

START_TEST(successor_confirms_for_a_stopped_relay)
{
    rig_join(&other, broker.endpoint, "web", 1, HOUR_MS);
    rig_join(&web, broker.endpoint, "web", 1, HOUR_MS);
    rig_publish(&sender, 1, 0);
    start_waiting();
    assert_confirmed_by(&web);
    rig_close(&other, false);
    rig_close(&web, true);
}
END_TEST

START_TEST(table_of_hosts_is_bounded)
{
    struct bus_line line = {0};
    ck_assert(bus_line_dial(&line, bus_dialer_of(sender.bus)));
    struct bus_frame answer = {BUS_FRAME_PONG};
    uint64_t relays = 0;
    while (answer.type == BUS_FRAME_PONG && relays++ < 5000) {
        bus_line_send(&line, &(struct bus_frame){BUS_FRAME_PING,
                                                 .ping = {.relay = relays, .lease_ms = HOUR_MS}});
        while (!bus_line_receive(&line, &answer))
            bus_line_wait(&line, -1, BASE_NEVER);
    }
    ck_assert(answer.type == BUS_FRAME_REFUSAL && relays == 4097);
    bus_line_drop(&line, NULL);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("confirm", &tests);
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, wait_ends_once_every_host_has_applied);
    tcase_add_test(tests, late_farewell_leaves_the_lease_of_a_host_that_came_back);
    tcase_add_test(tests, hundred_hosts_confirm);
    tcase_add_test(tests, listeners_and_hosts_that_left_are_not_waited_for);
    tcase_add_test(tests, silent_host_is_waited_for_until_its_lease_has_run_from_the_event);
    tcase_add_test(tests, stopped_broker_does_not_take_its_hosts_for_gone);
    tcase_add_test(tests, lease_and_wait_outlast_a_killed_broker);
    tcase_add_test(tests, broker_without_history_waits_for_hosts_to_call_in);
    tcase_add_loop_test(tests, replaced_relay_cannot_cancel_or_shorten_its_successors_lease, 0, 2);
    tcase_add_test(tests, newer_relay_cannot_cancel_the_lease_of_one_that_is_connected);
    tcase_add_test(tests, lease_passes_from_relay_to_relay_and_ends_with_the_last);
    tcase_add_test(tests, successor_confirms_for_a_stopped_relay);
    tcase_add_test(tests, table_of_hosts_is_bounded);
    return suite;
}
