/* Audits report a forgotten invalidation, and nothing else. */
#include <stdio.h>
#include <string.h>

#include "core/seat.h"
#include "tests/support/broker.h"
#include "tests/support/rig.h"

static int slots_taken(const struct rig *rig)
{
    int count = 0;
    for (int i = 0; i < CORE_AUDIT_SLOTS; i++)
        count += rig->handle->audits.slots[i].state != 0;
    return count;
}

/* With "a" cached under the tag "t" and then changed in the origin, on a stopped clock. */
static struct rig *open_outdated(enum rig_tiers tiers, const char *newer)
{
    support_freeze_clock();
    struct rig *rig = rig_open(tiers, "{'audit_one_in': 1, 'max_loads': 1}");
    rig_origin_set(rig, "a", "one", "t");
    rig_get(rig, "a");
    rig_origin_set(rig, "a", newer, "t");
    return rig;
}

static void audit(struct rig *rig, const char *key, const char *cached)
{
    uint64_t before = rig_stats(rig).audits;
    ck_assert_str_eq(rig_get(rig, key), cached);
    assert_eventually(rig_stats(rig).audits > before && rig->handle->audits.loading == 0);
}

static uint64_t mismatches_after_grace(struct rig *rig)
{
    support_advance_ms(CORE_AUDIT_GRACE_MS);
    assert_eventually(slots_taken(rig) == 0);
    return rig_stats(rig).audit_mismatches;
}

/* Two of the keeper's ticks: one has then run from start to end. */
static void await_ticks(const struct rig *rig)
{
    for (int i = 0; i < 2; i++) {
        const struct host *host = &rig->handle->seat->host;
        const _Atomic uint64_t *beat = &host->control->heartbeats_ms[host->member];
        uint64_t before = *beat;
        assert_eventually(*beat != before);
    }
}

START_TEST(a_forgotten_invalidation_is_reported_and_nothing_is_stored)
{
    static const char *const newer[] = {"two", NULL, "one"};
    struct rig *rig = open_outdated(_i % 2, newer[_i / 2]);
    int expected = _i / 2 < 2;
    audit(rig, "a", "one");
    ck_assert_uint_eq(mismatches_after_grace(rig), expected);
    ck_assert_int_eq(rig->warnings, expected);
    ck_assert_str_eq(rig_peek(rig, "a"), "one");
    ck_assert_uint_eq(rig_stats(rig).loads, 1);
    rig_close(rig);
}
END_TEST

START_TEST(a_change_that_comes_in_time_explains_the_difference)
{
    struct rig *rig = open_outdated(RIG_L1_L2, "two");
    audit(rig, "a", "one");
    support_advance_ms(CORE_AUDIT_GRACE_MS - 1);
    if (_i == 0) {
        await_ticks(rig);
        rig_invalidate(rig, "a");
    } else if (_i == 1) {
        assert_ok(tierce_invalidate_tag(rig->cache, "t"));
    } else if (_i == 2) {
        assert_ok(tierce_clear(rig->cache));
        ck_assert_str_eq(rig_get(rig, "a"), "two");
    } else { /* the origin changes back, so only its age tells the new copy from the old */
        rig_origin_set(rig, "a", "one", NULL);
        rig_invalidate(rig, "a");
        ck_assert_str_eq(rig_get(rig, "a"), "one");
    }
    ck_assert_uint_eq(mismatches_after_grace(rig), 0);
    rig_close(rig);
}
END_TEST

START_TEST(a_host_that_is_behind_the_bus_waits_for_it)
{
    support_freeze_clock();
    struct test_broker broker;
    test_broker_start(&broker);
    struct rig *rig = rig_open_document(
        "{'bus': {'broker': '%s', 'max_staleness': '500ms'}, 'caches': {'c': {'audit_one_in': 1}}}",
        broker.endpoint);
    assert_eventually(rig_stats(rig).lease_left_ms > 0);
    rig_origin_set(rig, "a", "one", NULL);
    rig_get(rig, "a");
    rig_origin_set(rig, "a", "two", NULL);
    audit(rig, "a", "one");

    support_advance_ms(CORE_AUDIT_GRACE_MS + 499);
    assert_eventually(rig_stats(rig).lease_left_ms == 500);
    test_broker_pause(&broker);
    support_advance_ms(1);
    await_ticks(rig);
    ck_assert_uint_eq(rig_stats(rig).audit_mismatches, 0);
    test_broker_resume(&broker);
    assert_eventually(rig_stats(rig).audit_mismatches == 1);
    rig_close(rig);
    test_broker_stop(&broker);
}
END_TEST

START_TEST(a_value_that_was_put_is_not_audited)
{
    struct rig *rig = open_outdated(_i, "two");
    rig_put(rig, "a", "on purpose");
    struct rig *reader = _i == RIG_L1 ? rig : rig_open_sibling(rig);
    for (int i = 0; i < 2; i++) {
        ck_assert_str_eq(rig_get(reader, "a"), "on purpose");
        assert_eventually(reader->handle->audits.loading == 0);
    }
    ck_assert_int_eq(slots_taken(reader), 0);
    ck_assert_int_eq(reader->loads, reader == rig);
    if (reader != rig)
        rig_close(reader);
    rig_close(rig);
}
END_TEST

START_TEST(a_failing_origin_is_no_mismatch)
{
    struct rig *rig = open_outdated(RIG_L1, "two");
    rig->failing = true;
    rig_get(rig, "a");
    assert_eventually(rig->loads == 2);
    ck_assert_uint_eq(mismatches_after_grace(rig), 0);
    rig_close(rig);
}
END_TEST

START_TEST(audits_stay_within_their_own_bound_and_max_loads)
{
    struct rig *rig =
        rig_open(RIG_L1, _i ? "{'audit_one_in': 1, 'max_loads': 1}" : "{'audit_one_in': 1}");
    char keys[20][12];
    for (int i = 0; i < 20; i++) {
        snprintf(keys[i], sizeof keys[i], "%d", i);
        rig_origin_set(rig, keys[i], "1", NULL);
        rig_get(rig, keys[i]);
    }
    rig->loads = 0;
    rig->holding = true;
    for (int i = 0; i < 20; i++) {
        ck_assert_str_eq(rig_get(rig, keys[i]), "1");
        assert_eventually(rig->handle->audits.loading == (unsigned)rig->loads);
    }
    ck_assert_int_eq(rig->loads, _i ? 1 : CORE_AUDIT_LOADS);
    rig->holding = false;
    rig_close(rig);
}
END_TEST

static char logged[512];
static atomic_bool origin_has_it;

static void keep_log(void *arg, tierce_log_level level, const char *message)
{
    (void)arg, (void)level;
    snprintf(logged, sizeof logged, "%s", message);
}

static tierce_status load_many(void *arg, const tierce_key *keys, tierce_reply *const *replies,
                               size_t count)
{
    (void)arg, (void)keys, (void)count;
    return origin_has_it ? tierce_reply_value(replies[0], "", 0) : TIERCE_OK;
}

START_TEST(a_new_row_behind_a_not_found_is_logged_with_its_key_as_text)
{
    support_freeze_clock();
    struct rig rig = {0};
    assert_ok(
        tierce_open_with("{\"caches\": {\"c\": {\"audit_one_in\": 1, \"not_found_ttl\": \"1h\"}}}",
                         &(tierce_options){.on_log = keep_log}, &rig.handle));
    rig.cache = tierce_cache_named(rig.handle, "c");
    assert_ok(tierce_set_batch_origin(rig.cache, load_many, NULL));
    rig_get(&rig, "a\n\xff");
    origin_has_it = true;
    audit(&rig, "a\n\xff", "(not found)");
    ck_assert_uint_eq(mismatches_after_grace(&rig), 1);
    assert_contains(logged, "cache c: audit: the key \"a\\u000a\\u00ff\" is cached as not found");
    tierce_value_free(&rig.value);
    tierce_close(rig.handle);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("audit", &tests);
    tcase_add_loop_test(tests, a_forgotten_invalidation_is_reported_and_nothing_is_stored, 0, 6);
    tcase_add_loop_test(tests, a_change_that_comes_in_time_explains_the_difference, 0, 4);
    tcase_add_test(tests, a_host_that_is_behind_the_bus_waits_for_it);
    tcase_add_loop_test(tests, a_value_that_was_put_is_not_audited, 0, 2);
    tcase_add_test(tests, a_failing_origin_is_no_mismatch);
    tcase_add_loop_test(tests, audits_stay_within_their_own_bound_and_max_loads, 0, 2);
    tcase_add_test(tests, a_new_row_behind_a_not_found_is_logged_with_its_key_as_text);
    return suite;
}
