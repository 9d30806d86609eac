/* Evicting on request: what has expired, down to a size, and everything. */
#include "tests/core/upkeep.h"
#include "tests/support/broker.h"

static size_t evict_expired(struct rig *rig)
{
    size_t count;
    assert_ok(tierce_evict_expired(rig->cache, &count));
    return count;
}

static size_t shrink(struct rig *rig, size_t max_entries)
{
    size_t count;
    assert_ok(tierce_shrink(rig->cache, max_entries, &count));
    return count;
}

static unsigned count_cached(struct rig *rig, unsigned first, unsigned count)
{
    unsigned cached = 0;
    for (unsigned i = first; i < first + count; i++)
        cached += *rig_peek(rig, key_of(i)) == 'k';
    return cached;
}

START_TEST(expired_keys_are_counted_once)
{
    struct rig *rig = rig_open(_i, "{'ttl': '10s', 'sweep_interval': 'off'}");
    put_keys(rig->cache, 0, 1500, NULL);
    put_keys(rig->cache, 1500, 7, &(tierce_put_options){.ttl_ms = 10001});
    put_tagged(rig->cache, 2000, 5, "old");
    assert_ok(tierce_invalidate_tag(rig->cache, "old"));
    support_advance_ms(10000);
    ck_assert_uint_eq(evict_expired(rig), 1500);
    ck_assert_uint_eq(evict_expired(rig), 0);
    ck_assert_uint_eq(rig_stats(rig).entries, 7);
    ck_assert_uint_eq(rig_stats(rig).l2_entries, _i ? 7 : 0);
    support_advance_ms(1);
    assert_ok(tierce_evict_expired(rig->cache, NULL));
    ck_assert_uint_eq(rig_stats(rig).entries, 0);
    rig_close(rig);
}
END_TEST

START_TEST(keys_in_one_tier_alone_are_counted_too)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{'ttl': '10s', 'sweep_interval': 'off'}");
    struct rig *sibling = rig_open_sibling(rig);
    put_keys(rig->cache, 0, 10, NULL);
    ck_assert_uint_eq(shrink(sibling, 0), 10);
    put_keys(rig->cache, 10, 10, NULL);
    put_keys(sibling->cache, 20, 10, NULL);
    if (_i) {
        ck_assert_uint_eq(shrink(rig, 25), 5);
        ck_assert_uint_eq(count_cached(rig, 0, 30), 25);
    } else {
        support_advance_ms(10000);
        ck_assert_uint_eq(evict_expired(rig), 30);
    }
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(shrinking_keeps_what_the_policy_values)
{
    struct rig *rig = rig_open(_i % 2, _i / 2 ? "{'policy': 'lru'}" : "{}");
    put_keys(rig->cache, 0, 1000, NULL);
    for (int round = 0; round < 3; round++)
        ck_assert_uint_eq(count_cached(rig, 100, 50), 50);
    ck_assert_uint_eq(shrink(rig, 1000), 0);
    ck_assert_uint_eq(shrink(rig, 50), 950);
    ck_assert_uint_eq(count_cached(rig, 100, 50), 50);
    ck_assert_uint_eq(count_cached(rig, 0, 1000), 50);
    put_keys(rig->cache, 0, 1000, NULL);
    ck_assert_uint_eq(rig_stats(rig).entries, 1000);
    rig_close(rig);
}
END_TEST

START_TEST(shrinking_keeps_what_other_processes_have_read)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}");
    struct rig *reader = rig_open_sibling(rig), *shrinker = rig_open_sibling(rig);
    put_keys(rig->cache, 0, 1000, NULL);
    ck_assert_uint_eq(count_cached(reader, 100, 50), 50);
    ck_assert_uint_eq(shrink(shrinker, 100), 900);
    ck_assert_uint_eq(rig_stats(rig).l2_entries, 100);
    ck_assert_uint_eq(count_cached(shrinker, 100, 50), 50);
    rig_close(shrinker);
    rig_close(reader);
    rig_close(rig);
}
END_TEST

START_TEST(shrinking_takes_expired_entries_first)
{
    struct rig *rig = rig_open(_i, "{'policy': 'lru', 'sweep_interval': 'off'}");
    put_keys(rig->cache, 0, 10, NULL);
    put_keys(rig->cache, 10, 10, &(tierce_put_options){.ttl_ms = 1});
    support_advance_ms(1);
    ck_assert_uint_eq(shrink(rig, 8), 12);
    ck_assert_uint_eq(count_cached(rig, 0, 10), 8);
    rig_close(rig);
}
END_TEST

START_TEST(a_drop_frees_both_tiers_at_once)
{
    struct rig *rig = rig_open(_i, "{'sweep_interval': 'off'}");
    tierce_cache *other;
    assert_ok(tierce_cache_add(rig->handle, "other", "{}", &other));
    put_keys(other, 0, 1, NULL);
    put_megabytes(rig->cache, 10);
    tierce_stats before = rig_stats(rig);
    int64_t resident = support_status_bytes("RssAnon:");

    assert_ok(tierce_cache_drop(rig->cache));
    if (!support_sanitized)
        ck_assert_int_lt(support_status_bytes("RssAnon:"), resident - 7000000);
    tierce_stats after = rig_stats(rig);
    ck_assert_uint_eq(after.entries, 0);
    ck_assert_uint_eq(after.l2_entries, _i ? 1 : 0);
    ck_assert_uint_le(after.l2_bytes, before.l2_bytes / 20);
    ck_assert(is_in_l1(other, "k0"));
    rig_put(rig, "price", "10");
    ck_assert_str_eq(rig_get(rig, "price"), "10");
    rig_close(rig);
}
END_TEST

START_TEST(a_drop_reaches_the_host_but_no_other)
{
    struct test_broker broker;
    test_broker_start(&broker);
    struct rig *hosts[2];
    for (int i = 0; i < 2; i++) {
        hosts[i] = rig_open_document("{'l2': {'path': '%s', 'max_size': '8MiB'}, 'bus': {'broker': "
                                     "'%s'}, 'caches': {'c': {}}}",
                                     support_directory(), broker.endpoint);
        assert_ok(tierce_sync(hosts[i]->handle, 20000));
        rig_origin_set(hosts[i], "price", "10", NULL);
        ck_assert_str_eq(rig_get(hosts[i], "price"), "10");
    }
    struct rig *sibling = rig_open_sibling(hosts[0]);
    assert_ok(tierce_cache_drop(sibling->cache));
    assert_ok(tierce_sync(sibling->handle, 20000));
    ck_assert_str_eq(rig_peek(hosts[0], "price"), "(not found)");
    ck_assert_str_eq(rig_peek(hosts[1], "price"), "10");
    rig_close(sibling);
    rig_close(hosts[0]);
    rig_close(hosts[1]);
    test_broker_stop(&broker);
}
END_TEST

START_TEST(a_null_cache_is_refused)
{
    ck_assert_int_eq(tierce_evict_expired(NULL, NULL), TIERCE_INVALID);
    ck_assert_int_eq(tierce_shrink(NULL, 0, NULL), TIERCE_INVALID);
    ck_assert_int_eq(tierce_cache_drop(NULL), TIERCE_INVALID);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("evict", &tests);
    tcase_add_checked_fixture(tests, support_freeze_clock, NULL);
    tcase_add_loop_test(tests, expired_keys_are_counted_once, 0, 2);
    tcase_add_loop_test(tests, keys_in_one_tier_alone_are_counted_too, 0, 2);
    tcase_add_loop_test(tests, shrinking_keeps_what_the_policy_values, 0, 4);
    tcase_add_test(tests, shrinking_keeps_what_other_processes_have_read);
    tcase_add_loop_test(tests, shrinking_takes_expired_entries_first, 0, 2);
    tcase_add_loop_test(tests, a_drop_frees_both_tiers_at_once, 0, 2);
    tcase_add_test(tests, a_drop_reaches_the_host_but_no_other);
    tcase_add_test(tests, a_null_cache_is_refused);
    return suite;
}
