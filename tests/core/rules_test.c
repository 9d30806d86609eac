/* Rules that a host's processes register, and which not all of them have. */
#include <string.h>

#include "tests/support/broker.h"
#include "tests/support/worker.h"

static struct test_broker broker;
static const char *directory;

static void start_broker(void)
{
    test_broker_start(&broker);
    directory = support_directory();
}

static void stop_broker(void)
{
    test_broker_stop(&broker);
}

static struct rig *plan(const char *rules)
{
    return rig_plan("{'l2': {'path': '%s'}, 'bus': {'broker': '%s', 'max_staleness': '60s'}, "
                    "'caches': {'c': {'scope': 'host'}}, 'rules': [%s]}",
                    directory, broker.endpoint, rules);
}

static struct rig *open_synced(const char *rules)
{
    struct rig *rig = plan(rules);
    assert_ok(tierce_sync(rig_connect(rig, rig)->handle, 30000));
    return rig;
}

static void publish(const char *json)
{
    assert_exit(run_tierce("publish", "--broker", broker.endpoint, "--wait", "changed", json), 0);
}

static bool survives(struct rig *rig, const char *key, const char *event)
{
    rig_put(rig, key, "v");
    publish(event);
    return strcmp(rig_peek(rig, key), "v") == 0;
}

static const char by_template[] = "{'topic': 'changed', 'cache': 'c', 'key': '{id}'}";
static const char by_function[] = "{'topic': 'changed', 'cache': 'c', 'function': 'pick'}";

START_TEST(a_new_rule_clears_once_and_any_relay_applies_it)
{
    struct rig *old = open_synced("");
    rig_put(old, "k", "from before the rule");
    rig_close(open_synced(by_template));
    ck_assert_str_eq(rig_peek(old, "k"), "(not found)");

    rig_put(old, "k", "v");
    rig_put(old, "untouched", "v");
    rig_close(open_synced(by_template));
    publish("{\"id\": \"k\"}");
    ck_assert_str_eq(rig_peek(old, "k"), "(not found)");
    ck_assert_str_eq(rig_peek(old, "untouched"), "v");
    rig_close(old);
}
END_TEST

START_TEST(a_rule_that_nobody_holds_is_retired)
{
    support_freeze_clock();
    struct rig *rig = open_synced("");
    rig_close(open_synced(by_template));
    support_advance_ms(UINT64_C(25) * 3600 * 1000);
    assert_eventually(survives(rig, "k", "{\"id\": \"k\"}"));
    rig_close(open_synced(by_template));
    ck_assert_str_eq(rig_peek(rig, "k"), "(not found)");
    rig_close(rig);
}
END_TEST

static tierce_status pick(void *arg, const char *topic, const char *json,
                          tierce_evictions *evictions)
{
    ++*(atomic_int *)arg;
    if (strcmp(topic, "changed") != 0 || strcmp(json, "{}") != 0)
        return TIERCE_INVALID;
    return tierce_evict_key(evictions, "k", 1);
}

START_TEST(a_process_that_has_the_function_becomes_the_relay)
{
    struct rig *lacking = open_synced(by_function);
    rig_put(lacking, "untouched", "v");
    publish("{}");
    ck_assert_str_eq(rig_peek(lacking, "untouched"), "(not found)");
    ck_assert_int_eq(lacking->warnings, 1);

    atomic_int calls = 0;
    tierce *able;
    tierce_key_function function = {"pick", pick};
    assert_ok(tierce_open_with(
        lacking->config,
        &(tierce_options){.arg = &calls, .functions = &function, .function_count = 1}, &able));
    assert_eventually(survives(lacking, "untouched", "{}"));
    ck_assert_int_gt(calls, 0);
    ck_assert(!survives(lacking, "k", "{}"));
    ck_assert(!survives(lacking, "untouched", "{\"the function\": \"fails on this\"}"));
    tierce_close(able);
    rig_close(lacking);
}
END_TEST

START_TEST(publishing_applies_the_rules_with_no_bus)
{
    struct rig *rig = rig_open_document("{'caches': {'c': {}}, 'rules': [%s]}", by_template);
    rig_put(rig, "k", "v");
    ck_assert_int_eq(tierce_publish(rig->handle, "changed", "{\"id\": \"k\""), TIERCE_INVALID);
    ck_assert_str_eq(rig_peek(rig, "k"), "v");
    assert_ok(tierce_publish(rig->handle, "changed", "{\"id\": \"k\"}"));
    ck_assert_str_eq(rig_peek(rig, "k"), "(not found)");
    assert_ok(tierce_sync(rig->handle, 0));
    rig_close(rig);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("rules", &tests);
    tcase_add_checked_fixture(tests, start_broker, stop_broker);
    tcase_add_test(tests, a_new_rule_clears_once_and_any_relay_applies_it);
    tcase_add_test(tests, a_rule_that_nobody_holds_is_retired);
    tcase_add_test(tests, a_process_that_has_the_function_becomes_the_relay);
    tcase_add_test(tests, publishing_applies_the_rules_with_no_bus);
    return suite;
}
