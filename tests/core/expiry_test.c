/* Deadlines, and what happens around them, on a clock that the test moves. */
#include <stdio.h>
#include <string.h>

#include "tests/support/rig.h"

static struct rig *rig;

static void start(enum rig_tiers tiers, const char *cache)
{
    support_freeze_clock();
    rig = rig_open(tiers, cache);
    rig_origin_set(rig, "k", "old", "t");
    ck_assert_str_eq(rig_get(rig, "k"), "old");
    rig_origin_set(rig, "k", "new", "t");
}

static void stop(void)
{
    rig_close(rig);
}

static const char *get_after(struct rig *reader, uint64_t ms)
{
    support_advance_ms(ms);
    return rig_get(reader, "k");
}

static void put_with(const char *key, tierce_put_options options)
{
    assert_ok(tierce_put(rig->cache, key, strlen(key), "put", 3, &options));
}

START_TEST(an_entry_is_reloaded_exactly_at_its_ttl)
{
    start(_i, "{'ttl': '500ms'}");
    rig_put(rig, "untagged", "put");
    ck_assert_str_eq(get_after(rig, 499), "old");
    ck_assert_int_eq(rig->value.age_ms, 499);
    ck_assert_str_eq(rig_get(rig, "untagged"), "put");
    ck_assert_int_eq(rig->value.age_ms, 499);
    ck_assert_str_eq(get_after(rig, 1), "new");
    ck_assert_str_eq(rig_get(rig, "untagged"), "(not found)");
}
END_TEST

START_TEST(an_entry_with_no_ttl_lasts)
{
    start(_i, "{}");
    ck_assert_str_eq(get_after(rig, UINT64_C(400) * 24 * 3600 * 1000), "old");
}
END_TEST

START_TEST(a_copy_from_l2_keeps_the_original_deadline)
{
    start(RIG_L1_L2, "{'ttl': '500ms'}");
    struct rig *sibling = rig_open_sibling(rig);
    ck_assert_str_eq(get_after(sibling, 400), "old");
    ck_assert_int_eq(sibling->value.age_ms, 400);
    ck_assert_str_eq(get_after(sibling, 100), "(not found)");
    rig_close(sibling);
}
END_TEST

START_TEST(l1_may_have_a_shorter_ttl)
{
    start(RIG_L1_L2, "{'ttl': '1s', 'l1_ttl': '100ms'}");
    get_after(rig, 99);
    ck_assert_int_eq(rig->value.tier, TIERCE_TIER_L1);
    ck_assert_str_eq(get_after(rig, 1), "old");
    ck_assert_int_eq(rig->value.tier, TIERCE_TIER_L2);
}
END_TEST

START_TEST(reads_slide_the_idle_deadline_up_to_the_absolute_one)
{
    start(_i, "{'idle_ttl': '100ms', 'ttl': '500ms'}");
    for (int read = 0; read < 5; read++)
        ck_assert_str_eq(get_after(rig, 99), "old");
    ck_assert_str_eq(get_after(rig, 5), "new");
    rig_origin_set(rig, "k", "newer", NULL);
    ck_assert_str_eq(get_after(rig, 100), "newer");
}
END_TEST

START_TEST(reads_in_any_process_keep_an_entry_alive)
{
    start(RIG_L1_L2, "{'idle_ttl': '100ms'}");
    struct rig *sibling = rig_open_sibling(rig);
    for (int read = 0; read < 10; read++)
        ck_assert_str_eq(get_after(sibling, 90), "old");
    ck_assert_int_eq(sibling->value.tier, TIERCE_TIER_L1);
    ck_assert_str_eq(get_after(rig, 99), "old");
    ck_assert_str_eq(get_after(sibling, 100), "(not found)");
    rig_close(sibling);
}
END_TEST

START_TEST(an_entry_may_have_its_own_deadlines)
{
    start(_i, "{'ttl': '500ms'}");
    put_with("short", (tierce_put_options){.ttl_ms = 100});
    put_with("idle", (tierce_put_options){.idle_ttl_ms = 150});
    put_with("forever", (tierce_put_options){.ttl_ms = TIERCE_FOREVER});
    support_advance_ms(100);
    ck_assert_str_eq(rig_get(rig, "short"), "(not found)");
    ck_assert_str_eq(rig_get(rig, "idle"), "put");
    support_advance_ms(150);
    ck_assert_str_eq(rig_get(rig, "idle"), "(not found)");
    support_advance_ms(1000000);
    ck_assert_str_eq(rig_get(rig, "forever"), "put");
}
END_TEST

static tierce_status load_briefly(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)arg;
    tierce_reply_ttl(reply, 50);
    return tierce_reply_value(reply, key, key_size);
}

START_TEST(the_origin_may_set_the_ttl)
{
    start(_i, "{'ttl': '500ms'}");
    assert_ok(tierce_set_origin(rig->cache, load_briefly, NULL));
    rig_get(rig, "j");
    support_advance_ms(49);
    ck_assert_str_eq(rig_peek(rig, "j"), "j");
    support_advance_ms(1);
    ck_assert_str_eq(rig_peek(rig, "j"), "(not found)");
}
END_TEST

static int count_live(int keys)
{
    int live = 0;
    for (int key = 0; key < keys; key++)
        live += tierce_get_with(rig->cache, &key, sizeof key, &(tierce_get_options){.peek = true},
                                &rig->value) == TIERCE_OK;
    return live;
}

START_TEST(jitter_spreads_deadlines_and_never_lengthens_them)
{
    start(_i, "{'ttl': '1s', 'jitter': '200ms'}");
    for (int key = 0; key < 400; key++)
        assert_ok(tierce_put(rig->cache, &key, sizeof key, "", 0, NULL));
    support_advance_ms(799);
    ck_assert_int_eq(count_live(400), 400);
    support_advance_ms(101);
    ck_assert_int_gt(count_live(400), 100);
    ck_assert_int_lt(count_live(400), 300);
    support_advance_ms(100);
    ck_assert_int_eq(count_live(400), 0);
}
END_TEST

START_TEST(not_found_is_remembered_for_its_own_ttl)
{
    start(_i, "{'not_found_ttl': '100ms'}");
    ck_assert_str_eq(rig_get(rig, "j"), "(not found)");
    rig_origin_set(rig, "j", "there", NULL);
    support_advance_ms(99);
    ck_assert_str_eq(rig_get(rig, "j"), "(not found)");
    support_advance_ms(1);
    ck_assert_str_eq(rig_get(rig, "j"), "there");
}
END_TEST

/* ---- Stale values and refreshes ---- */

START_TEST(stale_if_error_serves_within_its_window)
{
    start(_i, "{'ttl': '100ms', 'stale_if_error': '1s'}");
    rig->failing = true;
    ck_assert_str_eq(get_after(rig, 1099), "old");
    ck_assert(rig->value.stale);
    ck_assert_int_eq(rig_stats(rig).stale_hits, 1);
    ck_assert_str_eq(get_after(rig, 1), "(failed)");
    ck_assert_int_eq(rig->status, TIERCE_ORIGIN_FAILED);
    assert_contains(tierce_last_error(), "the origin is down");
}
END_TEST

START_TEST(an_invalidated_entry_is_no_fallback)
{
    start(_i % 2, "{'ttl': '100ms', 'stale_if_error': '1h'}");
    support_advance_ms(200);
    rig->failing = rig->holding = true;
    struct rig_thread loader = {0};
    rig_thread_get(&loader, rig, "k");
    assert_eventually(rig->loads == 2);
    assert_ok(_i / 2 == 0   ? tierce_invalidate(rig->cache, "k", 1)
              : _i / 2 == 1 ? tierce_invalidate_tag(rig->cache, "t")
                            : tierce_clear(rig->cache));
    rig->holding = false;
    ck_assert_str_eq(rig_thread_join(&loader), "(failed)");
    ck_assert_str_eq(rig_get(rig, "k"), "(failed)");
}
END_TEST

START_TEST(a_soft_expiry_leaves_a_fallback)
{
    start(_i, "{'idle_ttl': '1h', 'stale_if_error': '1s'}");
    struct rig *other = _i ? rig_open_sibling(rig) : rig;
    ck_assert_str_eq(rig_get(other, "k"), "old");
    assert_ok(tierce_expire(other->cache, "k", 1));
    ck_assert_str_eq(rig_peek(rig, "k"), "(not found)");
    rig->failing = true;
    ck_assert_str_eq(rig_get(rig, "k"), "old");
    ck_assert(rig->value.stale);
    rig->failing = false;
    ck_assert_str_eq(rig_get(rig, "k"), "new");
    ck_assert(!rig->value.stale);
    if (_i)
        rig_close(other);
}
END_TEST

START_TEST(stale_while_revalidate_answers_at_once_and_loads_behind)
{
    start(_i, "{'ttl': '100ms', 'stale_while_revalidate': '1s'}");
    rig->holding = true;
    for (int read = 0; read < 5; read++) {
        ck_assert_str_eq(get_after(rig, 100), "old");
        ck_assert(rig->value.stale);
    }
    assert_eventually(rig->loads == 2);
    rig->holding = false;
    assert_eventually(strcmp(rig_get(rig, "k"), "new") == 0);
    ck_assert_int_eq(rig->loads, 2);
    rig_origin_set(rig, "k", "newer", NULL);
    ck_assert_str_eq(get_after(rig, 1100), "newer");
}
END_TEST

START_TEST(refresh_ahead_advances_one_slow_load_at_a_time)
{
    start(_i, "{'refresh_after': '100ms', 'load_timeout': '1h'}");
    ck_assert_str_eq(get_after(rig, 99), "old");
    ck_assert_int_eq(rig->loads, 1);
    rig->holding = true;
    ck_assert_str_eq(get_after(rig, 1), "old");
    assert_eventually(rig->loads == 2);
    for (int read = 0; read < 5; read++) {
        ck_assert_str_eq(get_after(rig, 100), "old");
        ck_assert(!rig->value.stale);
    }
    ck_assert_int_eq(rig->loads, 2);
    rig_origin_set(rig, "k", "newer", NULL);
    rig->holding = false;
    assert_eventually(strcmp(rig_peek(rig, "k"), "new") == 0);
    assert_eventually(strcmp(rig_get(rig, "k"), "newer") == 0);
}
END_TEST

START_TEST(a_refresh_is_discarded_when_its_late_tag_is_invalidated)
{
    start(_i, "{'refresh_after': '100ms'}");
    rig_origin_set(rig, "k", "overtaken", "late");
    rig->holding = true;
    get_after(rig, 100);
    assert_eventually(rig->loads == 2);
    assert_ok(tierce_invalidate_tag(rig->cache, "late"));
    rig->holding = false;
    assert_eventually(rig_stats(rig).loads_discarded == 1);
    ck_assert_str_eq(rig_peek(rig, "k"), "old");
}
END_TEST

START_TEST(a_refresh_that_finds_nothing_removes_the_entry)
{
    start(_i, "{'refresh_after': '100ms'}");
    rig_origin_set(rig, "k", NULL, NULL);
    ck_assert_str_eq(get_after(rig, 100), "old");
    assert_eventually(strcmp(rig_peek(rig, "k"), "(not found)") == 0);
}
END_TEST

START_TEST(one_refresh_serves_the_whole_host)
{
    start(RIG_L1_L2, "{'refresh_after': '100ms'}");
    struct rig *sibling = rig_open_sibling(rig);
    ck_assert_str_eq(rig_get(sibling, "k"), "old");
    get_after(rig, 100);
    assert_eventually(strcmp(rig_peek(rig, "k"), "new") == 0);
    assert_eventually(strcmp(rig_get(sibling, "k"), "new") == 0);
    ck_assert_int_eq(sibling->loads, 0);
    rig_close(sibling);
}
END_TEST

START_TEST(an_early_refresh_comes_only_near_the_deadline)
{
    start(_i, "{'ttl': '10s', 'early_refresh': true}");
    for (int read = 0; read < 1000; read++)
        ck_assert_str_eq(get_after(rig, 9), "old");
    ck_assert_int_eq(rig->loads, 1);
    support_advance_ms(999);
    assert_eventually(strcmp(rig_get(rig, "k"), "new") == 0);
    ck_assert_int_eq(rig_stats(rig).misses, 1);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("expiry", &tests);
    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_loop_test(tests, an_entry_is_reloaded_exactly_at_its_ttl, 0, 2);
    tcase_add_loop_test(tests, an_entry_with_no_ttl_lasts, 0, 2);
    tcase_add_test(tests, a_copy_from_l2_keeps_the_original_deadline);
    tcase_add_test(tests, l1_may_have_a_shorter_ttl);
    tcase_add_loop_test(tests, reads_slide_the_idle_deadline_up_to_the_absolute_one, 0, 2);
    tcase_add_test(tests, reads_in_any_process_keep_an_entry_alive);
    tcase_add_loop_test(tests, an_entry_may_have_its_own_deadlines, 0, 2);
    tcase_add_loop_test(tests, the_origin_may_set_the_ttl, 0, 2);
    tcase_add_loop_test(tests, jitter_spreads_deadlines_and_never_lengthens_them, 0, 2);
    tcase_add_loop_test(tests, not_found_is_remembered_for_its_own_ttl, 0, 2);
    tcase_add_loop_test(tests, stale_if_error_serves_within_its_window, 0, 2);
    tcase_add_loop_test(tests, an_invalidated_entry_is_no_fallback, 0, 6);
    tcase_add_loop_test(tests, a_soft_expiry_leaves_a_fallback, 0, 2);
    tcase_add_loop_test(tests, stale_while_revalidate_answers_at_once_and_loads_behind, 0, 2);
    tcase_add_loop_test(tests, refresh_ahead_advances_one_slow_load_at_a_time, 0, 2);
    tcase_add_loop_test(tests, a_refresh_is_discarded_when_its_late_tag_is_invalidated, 0, 2);
    tcase_add_loop_test(tests, a_refresh_that_finds_nothing_removes_the_entry, 0, 2);
    tcase_add_test(tests, one_refresh_serves_the_whole_host);
    tcase_add_loop_test(tests, an_early_refresh_comes_only_near_the_deadline, 0, 2);
    return suite;
}
