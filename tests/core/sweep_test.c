/* The sweep. A test that expects nothing to go takes the keeper's step itself. */
#include "core/sweep.h"
#include "core/walk.h"
#include "tests/core/upkeep.h"

static bool holds(struct rig *rig, uint64_t entries)
{
    tierce_stats stats = rig_stats(rig);
    return stats.entries == entries && stats.l2_entries == (rig->cache->config.l2 ? entries : 0);
}

static void sweep_now(struct rig *rig)
{
    struct core_view view = view_of(rig->cache);
    core_sweep(&view);
}

START_TEST(expired_entries_are_reclaimed_unread)
{
    struct rig *rig = rig_open(_i, "{'ttl': '10s'}");
    put_keys(rig->cache, 0, 9000, NULL);
    put_keys(rig->cache, 9000, 5, &(tierce_put_options){.ttl_ms = 20000});
    put_keys(rig->cache, 9005, 5, &(tierce_put_options){.ttl_ms = TIERCE_FOREVER});
    support_advance_ms(10000);
    assert_soon(rig, holds(rig, 10));
    ck_assert_uint_eq(rig_stats(rig).evicted_expired, 9000);
    support_advance_ms(10000);
    assert_soon(rig, holds(rig, 5));
    ck_assert_str_eq(rig_get(rig, "k9005"), "k9005");
    rig_close(rig);
}
END_TEST

START_TEST(an_entry_is_kept_for_as_long_as_it_may_be_served_stale)
{
    struct rig *rig = rig_open(_i, "{'ttl': '10s', 'stale_if_error': '1m'}");
    put_keys(rig->cache, 0, 1, &(tierce_put_options){.ttl_ms = 9000});
    put_keys(rig->cache, 1, 1, NULL);
    support_advance_ms(69000);
    assert_soon(rig, rig_stats(rig).evicted_expired && holds(rig, 1));
    rig->failing = true;
    ck_assert_str_eq(rig_get(rig, "k1"), "k1");
    support_advance_ms(1000);
    assert_soon(rig, holds(rig, 0));
    rig_close(rig);
}
END_TEST

START_TEST(the_entries_of_an_invalidated_tag_are_reclaimed)
{
    struct rig *rig = rig_open(_i, "{}");
    put_tagged(rig->cache, 0, 700, "old");
    put_tagged(rig->cache, 700, 3, "other");
    support_advance_ms(1000);
    sweep_now(rig);
    assert_ok(tierce_invalidate_tag(rig->cache, "old"));
    support_advance_ms(1000);
    assert_soon(rig, holds(rig, 3));
    ck_assert_uint_eq(rig_stats(rig).evicted_invalidated, 700);
    ck_assert_uint_eq(rig_stats(rig).evicted_expired, 0);
    rig_close(rig);
}
END_TEST

START_TEST(an_entry_expired_by_hand_is_reclaimed)
{
    struct rig *rig = rig_open(_i, "{}");
    put_keys(rig->cache, 0, 2, NULL);
    assert_soon(rig, !_i || view_of(rig->cache).shared->sweep.expiry_ms == BASE_NEVER);
    assert_ok(tierce_expire(rig->cache, "k0", 2));
    support_advance_ms(1000);
    assert_soon(rig, holds(rig, 1));
    rig_close(rig);
}
END_TEST

START_TEST(a_process_sweeps_what_others_left_in_l2)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{'ttl': '10s'}");
    pid_t child = fork();
    if (!child) {
        put_keys(rig->cache, 0, 600, NULL);
        assert_ok(tierce_clear(rig->cache));
        put_keys(rig->cache, 600, 600, NULL);
        end_child(rig);
    }
    support_await_child(child);
    support_advance_ms(1000);
    assert_soon(rig, rig_stats(rig).l2_entries == 600);
    support_advance_ms(9000);
    assert_soon(rig, rig_stats(rig).l2_entries == 0);
    rig_close(rig);
}
END_TEST

START_TEST(a_forked_child_sweeps_its_own_l1)
{
    struct rig *rig = rig_open(_i, "{'ttl': '10s'}");
    pid_t child = fork();
    if (!child) {
        put_keys(rig->cache, 0, 10, NULL);
        support_advance_ms(10000);
        assert_soon(rig, holds(rig, 0));
        end_child(rig);
    }
    support_await_child(child);
    rig_close(rig);
}
END_TEST

START_TEST(a_record_replaced_since_it_was_seen_is_not_deleted)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{'idle_ttl': '10s', 'sweep_interval': 'off'}");
    put_keys(rig->cache, 0, 3, NULL);
    struct core_view view = view_of(rig->cache);
    struct core_walk walk = {0};
    struct core_sighting seen[3];
    for (int i = 0; i < 3 && core_walk(&view, &walk, NULL); i++)
        seen[i] = core_sighting(&walk);
    rig_put(rig, "k0", "newer");
    support_advance_ms(5000);
    ck_assert_str_eq(rig_get(rig, "k1"), "k1");
    assert_ok(core_delete_from_l2(&view, seen, 3, NULL));

    struct rig *sibling = rig_open_sibling(rig);
    ck_assert_str_eq(rig_peek(sibling, "k0"), "newer");
    ck_assert_str_eq(rig_peek(sibling, "k1"), "k1");
    ck_assert_str_eq(rig_peek(sibling, "k2"), "(not found)");
    base_buffer_free(&walk.head);
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(the_sweep_can_be_off)
{
    struct rig *rig = rig_open(_i, "{'ttl': '10s', 'sweep_interval': 'off'}");
    put_keys(rig->cache, 0, 10, NULL);
    support_advance_ms(60000);
    sweep_now(rig);
    ck_assert(holds(rig, 10));
    ck_assert_str_eq(rig_peek(rig, "k0"), "(not found)");
    rig_close(rig);
}
END_TEST

START_TEST(passes_are_an_interval_apart)
{
    struct rig *rig = rig_open(RIG_L1, "{'ttl': '1ms', 'sweep_interval': '20ms'}");
    put_keys(rig->cache, 0, 1, NULL);
    support_advance_ms(20);
    assert_soon(rig, holds(rig, 0) && rig->cache->sweep.rest_until_ms <= base_real_ms());
    put_keys(rig->cache, 0, 1, NULL);
    support_advance_ms(19);
    struct core_view view = view_of(rig->cache);
    ck_assert_uint_eq(core_sweep(&view), 1);
    ck_assert(holds(rig, 1));
    support_advance_ms(1);
    assert_eventually(holds(rig, 0));
    rig_close(rig);
}
END_TEST

START_TEST(no_pass_is_made_while_nothing_can_have_expired)
{
    struct rig *rig = rig_open(_i, "{'ttl': '1h'}");
    struct host_sweep *sweep = _i ? &view_of(rig->cache).shared->sweep : &rig->cache->sweep;
    put_keys(rig->cache, 0, 100, NULL);
    put_keys(rig->cache, 100, 1, &(tierce_put_options){.ttl_ms = 1000});
    support_advance_ms(1000);
    assert_soon(rig, holds(rig, 100) && sweep->rest_until_ms <= base_real_ms());
    uint64_t began_ms = sweep->began_ms;
    support_advance_ms(60000);
    sweep_now(rig);
    ck_assert_uint_eq(sweep->began_ms, began_ms);
    rig_close(rig);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("sweep", &tests);
    tcase_add_checked_fixture(tests, support_freeze_clock, NULL);
    tcase_add_loop_test(tests, expired_entries_are_reclaimed_unread, 0, 2);
    tcase_add_loop_test(tests, an_entry_is_kept_for_as_long_as_it_may_be_served_stale, 0, 2);
    tcase_add_loop_test(tests, the_entries_of_an_invalidated_tag_are_reclaimed, 0, 2);
    tcase_add_loop_test(tests, an_entry_expired_by_hand_is_reclaimed, 0, 2);
    tcase_add_test(tests, a_process_sweeps_what_others_left_in_l2);
    tcase_add_loop_test(tests, a_forked_child_sweeps_its_own_l1, 0, 2);
    tcase_add_test(tests, a_record_replaced_since_it_was_seen_is_not_deleted);
    tcase_add_loop_test(tests, the_sweep_can_be_off, 0, 2);
    tcase_add_test(tests, passes_are_an_interval_apart);
    tcase_add_loop_test(tests, no_pass_is_made_while_nothing_can_have_expired, 0, 2);
    return suite;
}
