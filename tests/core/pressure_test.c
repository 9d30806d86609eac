/* Memory pressure, on a machine of 1,000 MiB made of files. Most tests turn the keeper's watch off,
 * and take its readings themselves. */
#include "core/pressure.h"
#include "tests/core/upkeep.h"
#include "tests/support/fixture.h"

static struct core_watch watch;

static void set_up(void)
{
    support_freeze_clock();
    base_memory_root = support_directory();
    fixture_machine(1000, 100);
}

static struct rig *open_unwatched(enum rig_tiers tiers, const char *caches)
{
    if (tiers == RIG_L1)
        return rig_open_document("{'memory': {'watch': false}, 'caches': {%s}}", caches);
    return rig_open_document(
        "{'l2': {'path': '%s', 'max_size': '8MiB'}, 'memory': {'watch': false}, 'caches': {%s}}",
        support_directory(), caches);
}

static uint64_t level_at(struct rig *rig, unsigned percent)
{
    fixture_machine(1000, 10 * percent);
    watch.due_ms = 0;
    core_watch_memory(rig->handle, &watch);
    return rig_stats(rig).pressure;
}

static uint64_t entries_in(struct rig *rig, const char *cache)
{
    return stats_of(tierce_cache_named(rig->handle, cache)).entries;
}

static bool l1_answers(struct rig *rig, const char *key)
{
    rig_peek(rig, key);
    return rig->value.tier == TIERCE_TIER_L1;
}

START_TEST(levels_are_left_only_past_the_hysteresis)
{
    static const unsigned readings[][2] = {{69, 0}, {70, 1}, {65, 1}, {64, 0}, {69, 0}, {84, 1},
                                           {85, 2}, {80, 2}, {79, 1}, {84, 1}, {99, 2}, {10, 0}};
    struct rig *rig = open_unwatched(RIG_L1, "'c': {}");
    for (size_t i = 0; i < BASE_COUNT(readings); i++)
        ck_assert_uint_eq(level_at(rig, readings[i][0]), readings[i][1]);
    ck_assert_int_eq(rig->warnings, 5);
    rig_close(rig);
}
END_TEST

START_TEST(thresholds_can_be_set)
{
    struct rig *rig =
        rig_open_document("{'memory': {'watch': false, 'high_percent': 40, 'critical_percent': 50, "
                          "'hysteresis_percent': 0}, 'caches': {'c': {}}}");
    ck_assert_uint_eq(level_at(rig, 50), 2);
    ck_assert_uint_eq(level_at(rig, 49), 1);
    ck_assert_uint_eq(level_at(rig, 39), 0);
    rig_close(rig);
}
END_TEST

START_TEST(ttls_are_halved_in_l1_and_restored)
{
    struct rig *rig = open_unwatched(_i, "'c': {'ttl': '10s'}");
    put_keys(rig->cache, 0, 1, NULL);
    put_tagged(rig->cache, 1, 1, "tag");
    put_keys(rig->cache, 2, 1, &(tierce_put_options){.ttl_ms = TIERCE_FOREVER});
    level_at(rig, 75);
    level_at(rig, 75);
    put_keys(rig->cache, 3, 1, NULL);
    put_keys(rig->cache, 4, 1, &(tierce_put_options){.ttl_ms = TIERCE_FOREVER});
    level_at(rig, 10);
    put_keys(rig->cache, 5, 1, NULL);

    support_advance_ms(4999);
    for (unsigned i = 0; i < 6; i++)
        ck_assert(l1_answers(rig, key_of(i)));
    support_advance_ms(1);
    for (unsigned i = 0; i < 6; i++) {
        ck_assert_int_eq(l1_answers(rig, key_of(i)), i == 2 || i >= 4);
        ck_assert(!_i || rig->status == TIERCE_OK);
    }
    support_advance_ms(BASE_NEVER / 4 * 3);
    ck_assert(l1_answers(rig, "k2") && l1_answers(rig, "k4"));
    rig_close(rig);
}
END_TEST

START_TEST(an_idle_ttl_is_halved_in_l1_alone)
{
    struct rig *rig = open_unwatched(_i, "'c': {'idle_ttl': '10s'}");
    put_keys(rig->cache, 0, 1, NULL);
    level_at(rig, 75);
    for (int i = 0; i < 5; i++) {
        support_advance_ms(4999);
        ck_assert(l1_answers(rig, "k0"));
    }
    support_advance_ms(9000);
    ck_assert(!l1_answers(rig, "k0"));
    ck_assert_int_eq(rig->status, _i ? TIERCE_OK : TIERCE_NOT_FOUND);
    rig_close(rig);
}
END_TEST

START_TEST(limits_are_tightened_once_and_restored)
{
    struct rig *rig = open_unwatched(_i, "'c': {'max_entries': 100}");
    put_keys(rig->cache, 0, 100, NULL);
    for (int i = 0; i < 20; i++)
        level_at(rig, 75);
    ck_assert_uint_eq(entries_in(rig, "c"), 50);
    ck_assert_uint_eq(rig_stats(rig).evicted_pressure, 50);
    put_keys(rig->cache, 0, 100, NULL);
    ck_assert_uint_eq(entries_in(rig, "c"), 50);
    level_at(rig, 10);
    put_keys(rig->cache, 100, 200, NULL);
    ck_assert_uint_eq(entries_in(rig, "c"), 100);
    rig_close(rig);
}
END_TEST

START_TEST(other_programs_cannot_wear_a_cache_down)
{
    struct rig *rig = open_unwatched(RIG_L1, "'c': {'max_size': 'unlimited'}");
    put_megabytes(rig->cache, 30);
    uint64_t full_bytes = rig_stats(rig).bytes;
    for (int i = 0; i < 20; i++)
        level_at(rig, 75);
    ck_assert_uint_le(rig_stats(rig).bytes, full_bytes / 4 * 3);
    ck_assert_uint_ge(rig_stats(rig).bytes, full_bytes / 10 * 7);
    for (int i = 0; i < 20; i++)
        level_at(rig, i % 2 ? 75 : 10);
    ck_assert_uint_ge(rig_stats(rig).bytes, 15 << 20);

    level_at(rig, 95);
    put_keys(rig->cache, 0, 100, NULL);
    for (int i = 0; i < 20; i++)
        level_at(rig, 95);
    ck_assert_uint_eq(entries_in(rig, "c"), 100);
    rig_close(rig);
}
END_TEST

START_TEST(higher_priorities_are_emptied_only_if_lower_ones_did_not_help)
{
    struct rig *rig =
        open_unwatched(_i, "'c': {}, 'low': {'priority': 'low'}, 'high': {'priority': 'high'}");
    for (unsigned i = 0; i < 3; i++)
        put_keys(rig->handle->caches[i], 0, 10, NULL);
    level_at(rig, 90);
    ck_assert_int_eq(rig->warnings, 1);
    ck_assert_uint_eq(entries_in(rig, "low"), 0);
    ck_assert_uint_eq(entries_in(rig, "c"), 10);
    ck_assert_uint_eq(level_at(rig, 83), 2);
    ck_assert_uint_eq(entries_in(rig, "c"), 10);
    level_at(rig, 90);
    ck_assert_uint_eq(rig_stats(rig).evicted_pressure, 10);
    ck_assert_uint_eq(entries_in(rig, "high"), 10);
    level_at(rig, 90);
    ck_assert_uint_eq(entries_in(rig, "high"), 0);
    ck_assert_str_eq(rig_peek(rig, "k0"), _i ? "k0" : "(not found)");
    rig_close(rig);
}
END_TEST

START_TEST(the_keeper_gives_memory_back_to_the_system)
{
    struct rig *rig = rig_open(RIG_L1, "{'max_size': '40MB'}");
    put_megabytes(rig->cache, 36);
    int64_t resident = support_status_bytes("RssAnon:");
    fixture_machine(1000, 750);
    support_advance_ms(1000);
    assert_soon(rig, support_status_bytes("RssAnon:") < resident - 12000000);
    fixture_machine(1000, 900);
    support_advance_ms(1000);
    assert_soon(rig, support_status_bytes("RssAnon:") < resident - 30000000);
    rig_close(rig);
}
END_TEST

START_TEST(a_forked_child_and_an_added_cache_are_pressed_too)
{
    struct rig *rig = rig_open(_i, "{'max_entries': 100}");
    fixture_machine(1000, 750);
    support_advance_ms(1000);
    assert_soon(rig, rig_stats(rig).pressure == 1);
    pid_t child = fork();
    if (!child) {
        tierce_cache *added;
        assert_ok(tierce_cache_add(rig->handle, "added", "{\"max_entries\": 100}", &added));
        put_keys(rig->cache, 0, 100, NULL);
        put_keys(added, 0, 100, NULL);
        support_advance_ms(1000);
        assert_soon(rig, entries_in(rig, "c") == 50 && entries_in(rig, "added") == 50);
        end_child(rig);
    }
    support_await_child(child);
    rig_close(rig);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("pressure", &tests);
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, levels_are_left_only_past_the_hysteresis);
    tcase_add_test(tests, thresholds_can_be_set);
    tcase_add_loop_test(tests, ttls_are_halved_in_l1_and_restored, 0, 2);
    tcase_add_loop_test(tests, an_idle_ttl_is_halved_in_l1_alone, 0, 2);
    tcase_add_loop_test(tests, limits_are_tightened_once_and_restored, 0, 2);
    tcase_add_test(tests, other_programs_cannot_wear_a_cache_down);
    tcase_add_loop_test(tests, higher_priorities_are_emptied_only_if_lower_ones_did_not_help, 0, 2);
    if (!support_sanitized)
        tcase_add_test(tests, the_keeper_gives_memory_back_to_the_system);
    tcase_add_loop_test(tests, a_forked_child_and_an_added_cache_are_pressed_too, 0, 2);
    return suite;
}
