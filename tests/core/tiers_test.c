/* A value's way through L1, L2, the origin and the bus. */
#include <string.h>

#include "tests/support/broker.h"
#include "tests/support/rig.h"

START_TEST(each_tier_answers_in_turn)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}"), *sibling = rig_open_sibling(rig);
    rig_origin_set(rig, "price", "10", NULL);
    ck_assert_str_eq(rig_get(rig, "price"), "10");
    ck_assert_int_eq(rig->value.tier, TIERCE_TIER_ORIGIN);
    ck_assert_str_eq(rig_get(rig, "price"), "10");
    ck_assert_int_eq(rig->value.tier, TIERCE_TIER_L1);
    ck_assert_str_eq(rig_get(sibling, "price"), "10");
    ck_assert_int_eq(sibling->value.tier, TIERCE_TIER_L2);
    ck_assert_str_eq(rig_get(sibling, "price"), "10");
    ck_assert_int_eq(sibling->value.tier, TIERCE_TIER_L1);
    ck_assert_int_eq(rig->loads + sibling->loads, 1);
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(a_put_replaces_every_copy)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}"), *sibling = rig_open_sibling(rig);
    rig_put(rig, "price", "10");
    ck_assert_str_eq(rig_get(sibling, "price"), "10");
    rig_put(rig, "price", "12");
    ck_assert_str_eq(rig_get(sibling, "price"), "12");
    ck_assert_str_eq(rig_get(rig, "price"), "12");
    ck_assert_int_eq(rig->value.tier, TIERCE_TIER_L1);
    rig_invalidate(sibling, "price");
    ck_assert_str_eq(rig_get(rig, "price"), "(not found)");
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(l2_is_warm_after_a_restart)
{
    const char *directory = support_directory();
    for (int start = 0; start < 3; start++) {
        struct rig *rig =
            rig_open_document("{'l2': {'path': '%s/a/b'}, 'caches': {'c': {}}}", directory);
        rig_origin_set(rig, "price", "10", NULL);
        ck_assert_str_eq(rig_get(rig, "price"), "10");
        ck_assert_int_eq(rig->value.tier, start ? TIERCE_TIER_L2 : TIERCE_TIER_ORIGIN);
        ck_assert_int_eq(rig->warnings, 0);
        rig_close(rig);
    }
}
END_TEST

START_TEST(changes_and_events_reach_another_host)
{
    struct test_broker broker;
    test_broker_start(&broker);
    struct rig *hosts[2];
    for (int i = 0; i < 2; i++)
        hosts[i] =
            rig_open_document("{'l2': {'path': '%s'}, 'bus': {'broker': '%s'}, 'caches': {'c': "
                              "{}}, 'rules': [{'topic': 'changed', 'cache': 'c', 'key': '{id}'}]}",
                              support_directory(), broker.endpoint);
    const char *keys[] = {"by key", "by event", "untouched"};
    for (int i = 0; i < 3; i++) {
        rig_origin_set(hosts[1], keys[i], "old", NULL);
        ck_assert_str_eq(rig_get(hosts[1], keys[i]), "old");
    }
    rig_put(hosts[0], "by key", "new");
    assert_ok(tierce_publish(hosts[0]->handle, "changed", "{\"id\": \"by event\"}"));
    assert_ok(tierce_sync(hosts[0]->handle, 20000));
    ck_assert_str_eq(tierce_last_error(), "");
    ck_assert_str_eq(rig_peek(hosts[1], "by key"), "(not found)");
    ck_assert_str_eq(rig_peek(hosts[1], "by event"), "(not found)");
    ck_assert_str_eq(rig_peek(hosts[1], "untouched"), "old");
    ck_assert_str_eq(rig_peek(hosts[0], "by key"), "new");
    rig_close(hosts[0]);
    rig_close(hosts[1]);
    test_broker_stop(&broker);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("tiers", &tests);
    tcase_add_test(tests, each_tier_answers_in_turn);
    tcase_add_test(tests, a_put_replaces_every_copy);
    tcase_add_test(tests, l2_is_warm_after_a_restart);
    tcase_add_test(tests, changes_and_events_reach_another_host);
    return suite;
}
