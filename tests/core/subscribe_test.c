/* tierce_subscribe. A loop test runs without a bus, then with one. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/event.h"
#include "tests/support/broker.h"
#include "tests/support/rig.h"

/* Events are {"n":N}. */
struct inbox {
    atomic_int count, last;
    atomic_bool out_of_order, holding, inside;
};

static struct test_broker broker;

static void receive(void *arg, const char *topic, const char *json)
{
    (void)topic;
    struct inbox *inbox = arg;
    inbox->inside = true;
    while (inbox->holding)
        usleep(200);
    int number = (int)strtol(strchr(json, ':') + 1, NULL, 10);
    if (number <= inbox->last)
        inbox->out_of_order = true;
    inbox->last = number;
    inbox->count++;
}

static struct rig *open_at(const char *endpoint)
{
    return rig_open_document(
        "{'bus': {'broker': '%s', 'max_staleness': '1s'}, 'caches': {'c': {}}, "
        "'rules': [{'topic': 'a:*', 'cache': 'c', 'key': '{n}'}]}",
        endpoint);
}

static struct rig *open_rig(bool with_bus)
{
    if (!with_bus)
        return rig_open(RIG_L1, "{}");
    test_broker_start(&broker);
    return open_at(broker.endpoint);
}

static void close_rig(struct rig *rig)
{
    rig_close(rig);
    if (broker.pid)
        test_broker_stop(&broker);
}

static void publish(struct rig *rig, const char *topic, int first, int last)
{
    for (int number = first; number <= last; number++) {
        char json[32];
        snprintf(json, sizeof json, "{\"n\":%d}", number);
        assert_ok(tierce_publish(rig->handle, topic, json));
    }
}

static void expect(struct inbox *inbox, int count, int last)
{
    assert_eventually(inbox->last == last && inbox->count >= count);
    ck_assert_int_eq(inbox->count, count);
    ck_assert(!inbox->out_of_order);
}

START_TEST(later_events_that_match_arrive_once_and_in_order)
{
    struct rig *rig = open_rig(_i);
    struct inbox exact = {0}, wide = {0};
    publish(rig, "a:x", 1, 1);
    assert_ok(tierce_subscribe(rig->handle, "a:x", receive, &exact));
    assert_ok(tierce_subscribe(rig->handle, "a:*", receive, &wide));
    publish(rig, "a:x", 2, 101);
    publish(rig, "a:xy", 102, 111);
    publish(rig, "b", 112, 112);
    rig_invalidate(rig, "not an event");
    publish(rig, "a:x", 113, 113);
    expect(&exact, 101, 113);
    expect(&wide, 111, 113);
    close_rig(rig);
}
END_TEST

START_TEST(a_subscription_gets_none_of_the_backlog_before_it)
{
    struct rig *rig = open_rig(_i);
    struct inbox slow = {.holding = true}, late = {0};
    assert_ok(tierce_subscribe(rig->handle, "*", receive, &slow));
    publish(rig, "b", 1, 5);
    assert_ok(tierce_subscribe(rig->handle, "*", receive, &late));
    publish(rig, "b", 6, 7);
    slow.holding = false;
    expect(&slow, 7, 7);
    expect(&late, 2, 7);
    close_rig(rig);
}
END_TEST

START_TEST(a_slow_callback_does_not_hold_up_evictions)
{
    struct rig *rig = open_rig(true), *other = open_at(broker.endpoint);
    struct inbox inbox = {.holding = true};
    assert_ok(tierce_subscribe(rig->handle, "*", receive, &inbox));
    publish(other, "a:x", 1, 1);
    assert_eventually(inbox.inside);
    rig_origin_set(rig, "2", "old", NULL);
    rig_get(rig, "2");
    publish(other, "a:x", 2, 2);
    assert_ok(tierce_sync(other->handle, 20000));
    ck_assert_str_eq(rig_peek(rig, "2"), "(not found)");
    ck_assert_int_eq(inbox.count, 0);
    inbox.holding = false;
    expect(&inbox, 2, 2);
    rig_close(other);
    close_rig(rig);
}
END_TEST

static struct {
    tierce_cache *cache;
    atomic_int calls, found;
} reader;

static tierce_status evict_slowly(void *arg, const char *topic, const char *json,
                                  tierce_evictions *evictions)
{
    (void)arg, (void)topic, (void)json;
    usleep(50000); /* so that the subscriber has the event long before the relay is done */
    return tierce_evict_key(evictions, "k", 1);
}

static void read_the_key(void *arg, const char *topic, const char *json)
{
    (void)arg, (void)topic, (void)json;
    tierce_value value = {0};
    reader.found += tierce_get(reader.cache, "k", 1, &value) != TIERCE_NOT_FOUND;
    tierce_value_free(&value);
    reader.calls++;
}

START_TEST(a_callback_does_not_find_what_its_event_evicts)
{
    test_broker_start(&broker);
    char config[256];
    snprintf(config, sizeof config,
             "{\"bus\": {\"broker\": \"%s\"}, \"caches\": {\"c\": {}}, \"rules\": [{\"topic\": "
             "\"t\", \"cache\": \"c\", \"function\": \"slowly\"}]}",
             broker.endpoint);
    tierce *t;
    tierce_key_function function = {"slowly", evict_slowly};
    assert_ok(tierce_open_with(config,
                               &(tierce_options){.functions = &function, .function_count = 1}, &t));
    reader.cache = tierce_cache_named(t, "c");
    assert_ok(tierce_subscribe(t, "t", read_the_key, NULL));
    assert_ok(tierce_put(reader.cache, "k", 1, "old", 3, NULL));
    assert_exit(run_tierce("publish", "--broker", broker.endpoint, "t", "{}"), 0);
    assert_eventually(reader.calls == 1);
    ck_assert_int_eq(reader.found, 0);
    tierce_close(t);
    test_broker_stop(&broker);
}
END_TEST

START_TEST(what_a_partition_or_a_restart_hid_is_replayed)
{
    struct rig *publisher = open_rig(true);
    struct test_proxy proxy;
    test_proxy_start(&proxy, &broker);
    struct rig *rig = open_at(proxy.endpoint);
    struct inbox inbox = {0};
    assert_ok(tierce_subscribe(rig->handle, "*", receive, &inbox));
    publish(publisher, "b", 1, 10);
    expect(&inbox, 10, 10);

    test_proxy_swallow(&proxy);
    publish(publisher, "b", 11, 50);
    test_broker_restart(&broker);
    publish(publisher, "b", 51, 60);
    test_proxy_heal(&proxy);
    expect(&inbox, 60, 60);
    rig_close(rig);
    test_proxy_stop(&proxy);
    close_rig(publisher);
}
END_TEST

START_TEST(a_forked_child_carries_on_after_its_first_call)
{
    struct rig *rig = open_rig(_i);
    struct inbox inbox = {0};
    assert_ok(tierce_subscribe(rig->handle, "*", receive, &inbox));
    publish(rig, "b", 1, 2);
    expect(&inbox, 2, 2);
    pid_t child = fork();
    if (child == 0) {
        publish(rig, "b", 3, 4);
        expect(&inbox, 4, 4);
        rig_close(rig);
        _exit(0);
    }
    support_await_child(child);
    publish(rig, "b", 5, 5);
    expect(&inbox, _i ? 5 : 3, 5);
    close_rig(rig);
}
END_TEST

static void *release_soon(void *arg)
{
    usleep(50000); /* so that a close that did not wait would be over */
    ((struct inbox *)arg)->holding = false;
    return NULL;
}

START_TEST(closing_waits_for_the_running_callback)
{
    struct rig *rig = open_rig(_i);
    struct inbox inbox = {.holding = true};
    assert_ok(tierce_subscribe(rig->handle, "*", receive, &inbox));
    publish(rig, "b", 1, 1);
    assert_eventually(inbox.inside);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, release_soon, &inbox), 0);
    close_rig(rig);
    ck_assert_int_eq(inbox.count, 1);
    pthread_join(thread, NULL);
}
END_TEST

START_TEST(a_stuck_callback_makes_a_local_publish_time_out_rather_than_grow)
{
    struct rig *rig = open_rig(false);
    struct inbox inbox = {.holding = true};
    assert_ok(tierce_subscribe(rig->handle, "*", receive, &inbox));
    static char json[BASE_MAX_EVENT_SIZE];
    int sent = 0;
    tierce_status status;
    do {
        snprintf(json, sizeof json, "{\"n\":%d%1000000s}", sent + 1, "");
        status = tierce_publish(rig->handle, "b", json);
    } while (status == TIERCE_OK && ++sent < 30);
    ck_assert_int_eq(status, TIERCE_TIMEOUT);
    assert_contains(tierce_last_error(), "subscribers are 8 MiB behind");
    inbox.holding = false;
    expect(&inbox, sent, sent);
    close_rig(rig);
}
END_TEST

START_TEST(a_subscription_that_cannot_be_kept_is_refused)
{
    test_broker_init(&broker);
    struct rig *rig = rig_open_document(
        "{'bus': {'broker': '%s', 'timeout': '50ms'}, 'caches': {'c': {}}}", broker.endpoint);
    ck_assert_int_eq(tierce_subscribe(rig->handle, "", receive, NULL), TIERCE_INVALID);
    ck_assert_int_eq(tierce_subscribe(rig->handle, "*:x", receive, NULL), TIERCE_INVALID);
    ck_assert_int_eq(tierce_subscribe(rig->handle, "a", NULL, NULL), TIERCE_INVALID);
    ck_assert_int_ne(tierce_subscribe(rig->handle, "a", receive, NULL), TIERCE_OK);
    assert_contains(tierce_last_error(), broker.endpoint);
    close_rig(rig);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("subscribe", &tests);
    tcase_add_loop_test(tests, later_events_that_match_arrive_once_and_in_order, 0, 2);
    tcase_add_loop_test(tests, a_subscription_gets_none_of_the_backlog_before_it, 0, 2);
    tcase_add_test(tests, a_slow_callback_does_not_hold_up_evictions);
    tcase_add_test(tests, a_callback_does_not_find_what_its_event_evicts);
    tcase_add_test(tests, what_a_partition_or_a_restart_hid_is_replayed);
    tcase_add_loop_test(tests, a_forked_child_carries_on_after_its_first_call, 0, 2);
    tcase_add_loop_test(tests, closing_waits_for_the_running_callback, 0, 2);
    tcase_add_test(tests, a_stuck_callback_makes_a_local_publish_time_out_rather_than_grow);
    tcase_add_test(tests, a_subscription_that_cannot_be_kept_is_refused);
    return suite;
}
