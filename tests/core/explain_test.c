/* tierce_explain: the terms of what is cached, the cause of what is not, and no trace left. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "tests/support/broker.h"
#include "tests/support/rig.h"

/* With ' for ". */
static const char *explain(struct rig *rig, const char *key)
{
    tierce_value *json = &rig->value;
    assert_ok(tierce_explain(rig->cache, key, strlen(key), json));
    ck_assert(base_json_check(json->data, json->size, &(struct base_json_error){0}));
    for (char *quote = json->data; (quote = strchr(quote, '"'));)
        *quote = '\'';
    return json->data;
}

__attribute__((format(printf, 1, 2))) static const char *text(const char *format, ...)
{
    static char buffer[256];
    va_list args;
    va_start(args, format);
    vsnprintf(buffer, sizeof buffer, format, args);
    va_end(args);
    return buffer;
}

/* With "a" cached under the tag "t", on a stopped clock. */
static struct rig *open_loaded(enum rig_tiers tiers, const char *cache)
{
    support_freeze_clock();
    struct rig *rig = rig_open(tiers, cache);
    rig_origin_set(rig, "a", "one", "t");
    ck_assert_str_eq(rig_get(rig, "a"), "one");
    return rig;
}

static void sweep(struct rig *rig)
{
    assert_ok(tierce_evict_expired(rig->cache, NULL));
    ck_assert_ptr_null(strstr(explain(rig, "a"), "'copy'"));
}

/* Overwrites the ring with changes to one other key, so that the marks stay. */
static void lap_journal(struct rig *rig)
{
    static const char key[TIERCE_MAX_KEY_SIZE];
    for (int i = 0; i < 300; i++)
        assert_ok(tierce_invalidate(rig->cache, key, sizeof key));
}

START_TEST(a_cached_key_shows_its_terms)
{
    struct rig *rig = open_loaded(_i, "{'ttl': '1m'}");
    support_advance_ms(1500);
    ck_assert_str_eq(explain(rig, "a"),
                     text("{'key':'a','cache':'c','cached':true,'copy':{'tier':'l1','size':3,"
                          "'not_found':false,'stale':false,'age_ms':1500,'ttl_ms':58500,"
                          "'tag_count':1,%s'lease':'none'}}\n",
                          _i == RIG_L1 ? "" : "'tags':['t'],"));
    ck_assert_str_eq(explain(rig, "b"), "{'key':'b','cache':'c','cached':false,"
                                        "'removed_by':{'cause':'unknown'},'certain':false}\n");
    rig_close(rig);
}
END_TEST

START_TEST(explaining_loads_counts_and_promotes_nothing)
{
    struct rig *rig = open_loaded(RIG_L1_L2, "{'idle_ttl': '10s'}");
    struct rig *sibling = rig_open_sibling(rig);
    tierce_stats before = rig_stats(rig);
    support_advance_ms(9000);
    explain(rig, "b");
    assert_contains(explain(rig, "a"), "'cached':true,'copy':{'tier':'l1'");
    assert_contains(explain(sibling, "a"), "'cached':true,'copy':{'tier':'l2'");
    tierce_stats after = rig_stats(rig), other = rig_stats(sibling);
    ck_assert_uint_eq(after.l1_hits + after.misses, before.l1_hits + before.misses);
    ck_assert_uint_eq(other.l2_hits + other.entries, 0);
    ck_assert_int_eq(rig->loads + sibling->loads, 1);
    support_advance_ms(1000);
    ck_assert_str_eq(rig_peek(rig, "a"), "(not found)");
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(explaining_is_not_a_use)
{
    struct rig *rig = open_loaded(RIG_L1, "{'policy': 'lru', 'max_entries': 2}");
    rig_put(rig, "b", "1");
    explain(rig, "a");
    rig_put(rig, "c", "1");
    assert_contains(explain(rig, "a"), "'removed_by':{'cause':'unknown'}");
    rig_close(rig);
}
END_TEST

START_TEST(an_invalidation_is_named_with_its_process_and_age)
{
    struct rig *rig = open_loaded(_i, "{}");
    rig_invalidate(rig, "a");
    support_advance_ms(2000);
    assert_contains(explain(rig, "a"),
                    text("'removed_by':{'cause':'invalidation','pid':%d,'ago_ms':2000}", getpid()));
    lap_journal(rig);
    assert_contains(explain(rig, "a"), "'removed_by':{'cause':'invalidation'},'certain':false");
    rig_close(rig);
}
END_TEST

START_TEST(a_tag_is_named_before_and_after_the_sweep)
{
    struct rig *rig = open_loaded(_i, "{'sweep_interval': 'off'}");
    assert_ok(tierce_invalidate_tag(rig->cache, "t"));
    support_advance_ms(700);
    const char *removal =
        text("'removed_by':{'cause':'tag','tag':'t','pid':%d,'ago_ms':700}", getpid());
    assert_contains(explain(rig, "a"), removal);
    assert_contains(rig->value.data, "'certain':true");
    sweep(rig);
    assert_contains(explain(rig, "a"), removal);
    rig_close(rig);
}
END_TEST

START_TEST(a_record_in_l2_names_its_tag_when_the_journal_cannot)
{
    struct rig *rig = open_loaded(RIG_L1_L2, "{'sweep_interval': 'off'}");
    assert_ok(tierce_invalidate_tag(rig->cache, "t"));
    lap_journal(rig);
    assert_contains(explain(rig, "a"), "'removed_by':{'cause':'tag','tag':'t'},'certain':true");
    rig_close(rig);
}
END_TEST

START_TEST(a_bound_on_forgotten_changes_is_not_taken_for_one)
{
    struct rig *rig = rig_open(RIG_L1, "{}");
    for (int i = 0; i < 100000; i++)
        assert_ok(tierce_invalidate(rig->cache, &i, sizeof i));
    assert_contains(explain(rig, "never"), "'removed_by':{'cause':'unknown'}");
    rig_close(rig);
}
END_TEST

START_TEST(a_clear_is_named_unless_a_change_followed_it)
{
    struct rig *rig = open_loaded(_i, "{'sweep_interval': 'off'}");
    assert_ok(tierce_clear(rig->cache));
    assert_contains(explain(rig, "a"),
                    text("'removed_by':{'cause':'clear','by':'process %d','ago_ms':0},'certain':%s",
                         getpid(), _i == RIG_L1 ? "false" : "true"));
    rig_get(rig, "a");
    rig_invalidate(rig, "a");
    assert_contains(explain(rig, "a"), "'removed_by':{'cause':'invalidation'");
    rig_close(rig);
}
END_TEST

START_TEST(a_deadline_is_named_before_and_after_the_sweep)
{
    struct rig *rig =
        open_loaded(_i, "{'ttl': '1m', 'stale_if_error': '10s', 'sweep_interval': 'off'}");
    support_advance_ms(63000);
    assert_contains(explain(rig, "a"), "'stale':true,'age_ms':63000,'ttl_ms':-3000");
    assert_contains(rig->value.data, "'removed_by':{'cause':'expiry','ago_ms':3000}");
    support_advance_ms(10000);
    assert_contains(explain(rig, "a"), "'stale':false");
    sweep(rig);
    assert_contains(explain(rig, "a"), "'removed_by':{'cause':'expiry','ago_ms':13000}");

    rig_get(rig, "a");
    assert_ok(tierce_expire(rig->cache, "a", 1));
    assert_contains(explain(rig, "a"), "'removed_by':{'cause':'soft_expiry','pid':");
    rig_close(rig);
}
END_TEST

START_TEST(a_put_is_the_cause_only_where_it_left_no_value)
{
    struct rig *rig = open_loaded(RIG_L1_L2, "{'l2': false, 'max_entries': 1, 'policy': 'lru'}");
    struct rig *sibling = rig_open_sibling(rig);
    rig_put(sibling, "a", "two");
    assert_contains(explain(rig, "a"), "'removed_by':{'cause':'put','pid':");
    rig_put(sibling, "b", "two");
    assert_contains(
        explain(sibling, "a"),
        "'removed_by':{'cause':'unknown'},'certain':false,'last_change':{'cause':'put'");
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(an_event_is_named_with_its_sequence_and_so_is_a_lapsed_lease)
{
    support_freeze_clock();
    struct test_broker broker;
    test_broker_start(&broker);
    struct rig *rig = rig_open_document("{'bus': {'broker': '%s'}, 'caches': {'c': {}}, 'rules': "
                                        "[{'topic': 'changed', 'cache': 'c', 'key': '{id}'}]}",
                                        broker.endpoint);
    rig_origin_set(rig, "a", "one", NULL);
    assert_eventually(rig_stats(rig).lease_left_ms > 0);
    rig_get(rig, "a");
    assert_contains(explain(rig, "a"), "'lease':'vouches'");
    assert_exit(run_tierce("publish", "--broker", broker.endpoint, "changed", "{\"id\":\"a\"}"), 0);
    assert_eventually(rig_stats(rig).bus_events == 1);
    assert_contains(explain(rig, "a"), "{'cause':'invalidation','topic':'changed','sequence':1,");

    rig_get(rig, "a");
    test_broker_kill(&broker);
    support_advance_ms(6000);
    assert_contains(explain(rig, "a"), "'lease':'lapsed'},'removed_by':{'cause':'lease'");
    rig_close(rig);
}
END_TEST

START_TEST(any_key_comes_out_as_text)
{
    struct rig *rig = rig_open(RIG_L1, "{}");
    assert_contains(explain(rig, "\"\\\n\x1b\xff\xc2\x9b é"),
                    "{'key':'\\'\\\\\\u000a\\u001b\\u00ff\\u009b é',");
    assert_ok(tierce_explain(rig->cache, NULL, 0, &rig->value));
    ck_assert_int_eq(tierce_explain(rig->cache, "", TIERCE_MAX_KEY_SIZE + 1, &rig->value),
                     TIERCE_TOO_LARGE);
    ck_assert_int_eq(tierce_explain(rig->cache, "a", 1, NULL), TIERCE_INVALID);
    rig_close(rig);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("explain", &tests);
    tcase_add_loop_test(tests, a_cached_key_shows_its_terms, 0, 2);
    tcase_add_test(tests, explaining_loads_counts_and_promotes_nothing);
    tcase_add_test(tests, explaining_is_not_a_use);
    tcase_add_loop_test(tests, an_invalidation_is_named_with_its_process_and_age, 0, 2);
    tcase_add_loop_test(tests, a_tag_is_named_before_and_after_the_sweep, 0, 2);
    tcase_add_test(tests, a_record_in_l2_names_its_tag_when_the_journal_cannot);
    tcase_add_test(tests, a_bound_on_forgotten_changes_is_not_taken_for_one);
    tcase_add_loop_test(tests, a_clear_is_named_unless_a_change_followed_it, 0, 2);
    tcase_add_loop_test(tests, a_deadline_is_named_before_and_after_the_sweep, 0, 2);
    tcase_add_test(tests, a_put_is_the_cause_only_where_it_left_no_value);
    tcase_add_test(tests, an_event_is_named_with_its_sequence_and_so_is_a_lapsed_lease);
    tcase_add_test(tests, any_key_comes_out_as_text);
    return suite;
}
