/* A link and requests, against the real broker. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "bus/wire.h"
#include "tests/bus/rig.h"

enum {
    HOUR_MS = 3600000 /* as a staleness: no ping comes to the rescue */
};

static struct test_broker broker;
static struct rig_host host, sender;
static const struct bus_message change = {BUS_TAG, 0, 1, "pages", "news", 5, 4};

static void start(void)
{
    test_broker_start(&broker);
    rig_connect(&sender, broker.endpoint, NULL, HOUR_MS);
}

static void stop(void)
{
    rig_close(&host, true);
    rig_close(&sender, false);
    test_broker_stop(&broker);
}

static void catch_up(struct bus_position to)
{
    step_until(&host, bus_has_reached(host.cursor, to));
}

START_TEST(link_gets_every_message_in_order_its_own_too)
{
    rig_join(&host, broker.endpoint, "web", 1, HOUR_MS);
    catch_up(rig_publish(&sender, 50000, 10));
    catch_up(rig_publish(&sender, 1, BASE_MAX_EVENT_SIZE - 2));
    host.outbox = &change;
    step_until(&host, host.deliveries && host.applied == 50002);
    ck_assert_str_eq(host.last.data, "2 1 pages news");
    ck_assert(host.losses == 1 && host.notes[BUS_NOTE_GAP] == 0);
}
END_TEST

START_TEST(cursor_outside_the_history_is_lost)
{
    struct bus_position ended = rig_publish(&sender, 5, 0);
    test_broker_restart(&broker);
    struct bus_position end = rig_publish(&sender, 5, 0);
    struct bus_position cursors[] = {{0, 0}, {2, 5}, {ended.epoch, 6}, {end.epoch, 11}};
    rig_connect(&host, broker.endpoint, "web", HOUR_MS);
    host.cursor = cursors[_i];
    rig_follow(&host, 1);
    step_until(&host, host.syncs);
    ck_assert(host.losses == 1 && host.applied == 0 && bus_same_position(host.cursor, end));
}
END_TEST

START_TEST(cursor_before_the_trimmed_log_is_lost)
{
    broker.flags[0] = "--log-size=16MiB";
    test_broker_restart(&broker);
    rig_connect(&host, broker.endpoint, "web", HOUR_MS);
    host.cursor = rig_publish(&sender, 1, 0);
    rig_publish(&sender, 120, 100000);
    rig_follow(&host, 1);
    step_until(&host, host.syncs);
    ck_assert(host.losses == 1 && host.applied == 0 && host.cursor.sequence == 121);
}
END_TEST

START_TEST(restarts_are_replayed_and_a_lost_log_is_not)
{
    rig_join(&host, broker.endpoint, "web", 1, HOUR_MS);
    for (int round = 0; round < 10; round++) {
        rig_publish(&sender, 100, 10);
        if (round % 3 == 0)
            test_broker_stop(&broker);
        test_broker_restart(&broker);
        struct bus_position last = rig_publish(&sender, 100, 10);
        if (round % 2)
            catch_up(last);
    }
    ck_assert(host.losses == 1 && host.applied == 2000);

    broker.data = support_directory();
    test_broker_restart(&broker);
    catch_up(rig_publish(&sender, 3000, 10));
    ck_assert_uint_eq(host.losses, 2);
}
END_TEST

START_TEST(link_left_under_a_flood_replays_it)
{
    rig_join(&host, broker.endpoint, "web", 1, HOUR_MS);
    catch_up(rig_publish(&sender, 200000, 100));
    ck_assert(host.losses == 1 && host.applied == 200000);
    ck_assert(host.notes[BUS_NOTE_GAP] == 1 && host.notes[BUS_NOTE_REPLAY] > 0);
}
END_TEST

START_TEST(swallowed_last_event_arrives_with_no_further_one)
{
    static struct test_proxy proxy;
    test_proxy_start(&proxy, &broker);
    rig_join(&host, proxy.endpoint, "web", 1, 100);
    test_proxy_swallow(&proxy);
    struct bus_position last = rig_publish(&sender, 1, 0);
    uint64_t acknowledged_ms = base_now_ms();
    host.outbox = &change;
    step_until(&host, host.notes[BUS_NOTE_UNREACHABLE]);
    ck_assert(host.applied == 0 && host.synced_ms <= acknowledged_ms && !host.deliveries);

    test_proxy_heal(&proxy);
    catch_up(last);
    step_until(&host, host.synced_ms > acknowledged_ms && host.deliveries);
    ck_assert(host.losses == 1 && host.notes[BUS_NOTE_REACHABLE] > 0);
    test_proxy_stop(&proxy);
}
END_TEST

START_TEST(missing_broker_is_noted_once_and_the_outbox_waits_for_it)
{
    test_broker_stop(&broker);
    rig_connect(&host, broker.endpoint, "web", HOUR_MS);
    rig_follow(&host, 1);
    host.outbox = &change;
    for (int i = 0; i < 20; i++)
        rig_step(&host);
    step_until(&host, host.notes[BUS_NOTE_UNREACHABLE]);
    ck_assert_uint_eq(host.notes[BUS_NOTE_UNREACHABLE], 1);
    test_broker_restart(&broker);
    step_until(&host, host.syncs && host.deliveries);
    ck_assert_uint_eq(rig_publish(&sender, 1, 0).sequence, 2);
}
END_TEST

START_TEST(owner_that_cannot_apply_is_not_in_sync_until_it_can)
{
    rig_join(&host, broker.endpoint, "web", 1, 50);
    host.stuck = true;
    struct bus_position last = rig_publish(&sender, 1, 0);
    step_until(&host, host.apply_calls);
    uint64_t syncs = host.syncs;
    step_until(&host, host.apply_calls >= 3);
    ck_assert_uint_eq(host.syncs, syncs);
    host.stuck = false;
    step_until(&host, host.syncs > syncs);
    ck_assert(bus_same_position(host.cursor, last));
}
END_TEST

START_TEST(step_wakes_for_its_descriptor)
{
    rig_join(&host, broker.endpoint, "web", 1, HOUR_MS);
    int fd = eventfd(1, EFD_CLOEXEC);
    ck_assert(bus_link_step(host.link, fd, HOUR_MS));
    close(fd);
}
END_TEST

START_TEST(bad_event_is_refused_with_its_frame)
{
    rig_join(&host, broker.endpoint, "web", 1, HOUR_MS);
    struct bus_message messages[] = {change, {BUS_EVENT, 0, 0, "t", "{", 1, 1}};
    ck_assert_int_eq(bus_send(sender.bus, messages, 2, 20000, NULL), TIERCE_INVALID);
    assert_contains(tierce_last_error(), "JSON");
    messages[1].body_size = BASE_MAX_EVENT_SIZE + 1;
    ck_assert_int_eq(bus_send(sender.bus, messages, 2, 20000, NULL), TIERCE_TOO_LARGE);
    ck_assert_uint_eq(rig_publish(&sender, 1, 0).sequence, 1);
}
END_TEST

START_TEST(late_answer_does_not_reach_a_later_request)
{
    rig_join(&host, broker.endpoint, "web", 1, HOUR_MS);
    rig_publish(&sender, 1, 0);
    test_broker_pause(&broker);
    ck_assert_int_eq(bus_send(sender.bus, &change, 1, 20, NULL), TIERCE_TIMEOUT);
    test_broker_resume(&broker);
    ck_assert_uint_ge(rig_publish(&sender, 100, 0).sequence, 101);
}
END_TEST

static void *publish_often(void *arg)
{
    (void)arg;
    for (uint64_t i = 0, last = 0; i < 300; i++) {
        uint64_t sequence = rig_publish(&sender, 1, 0).sequence;
        ck_assert_uint_gt(sequence, last);
        last = sequence;
    }
    return NULL;
}

START_TEST(requests_from_many_threads_ride_out_a_kill)
{
    rig_join(&host, broker.endpoint, "web", 1, HOUR_MS);
    pthread_t threads[10];
    for (size_t i = 0; i < 10; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, publish_often, NULL), 0);
    step_until(&host, host.applied > 100);
    test_broker_restart(&broker);
    for (size_t i = 0; i < 10; i++)
        pthread_join(threads[i], NULL);
    catch_up(rig_publish(&sender, 1, 0));
    ck_assert(host.losses == 1 && host.applied > 3000 && host.applied <= 3011);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("link", &tests);
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, link_gets_every_message_in_order_its_own_too);
    tcase_add_loop_test(tests, cursor_outside_the_history_is_lost, 0, 4);
    tcase_add_test(tests, cursor_before_the_trimmed_log_is_lost);
    tcase_add_test(tests, restarts_are_replayed_and_a_lost_log_is_not);
    tcase_add_test(tests, link_left_under_a_flood_replays_it);
    tcase_add_test(tests, swallowed_last_event_arrives_with_no_further_one);
    tcase_add_test(tests, missing_broker_is_noted_once_and_the_outbox_waits_for_it);
    tcase_add_test(tests, owner_that_cannot_apply_is_not_in_sync_until_it_can);
    tcase_add_test(tests, step_wakes_for_its_descriptor);
    tcase_add_test(tests, bad_event_is_refused_with_its_frame);
    tcase_add_test(tests, late_answer_does_not_reach_a_later_request);
    tcase_add_test(tests, requests_from_many_threads_ride_out_a_kill);
    return suite;
}
