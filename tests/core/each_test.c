/* Iteration. */
#include "tests/core/upkeep.h"
#include "tests/support/broker.h"

enum {
    KEYS = 3000
};

struct tally {
    struct rig *rig;
    void (*act)(struct tally *tally, const tierce_entry *entry);
    unsigned count, limit;
    unsigned visits[KEYS];
    tierce_entry entries[KEYS];
};

static bool count_visit(void *arg, const tierce_entry *entry)
{
    struct tally *tally = arg;
    ck_assert(entry->size == entry->key.size && entry->data[entry->size] == '\0' &&
              memcmp(entry->data, entry->key.data, entry->size) == 0);
    unsigned long number = strtoul(entry->data + 1, NULL, 10);
    tally->entries[number] = *entry;
    if (tally->visits[number]++)
        ck_abort_msg("%s was visited twice", entry->data);
    if (tally->act)
        tally->act(tally, entry);
    return ++tally->count != tally->limit;
}

/* Valid until the next call. */
static struct tally *tour(struct rig *rig, bool with_expired,
                          void (*act)(struct tally *, const tierce_entry *))
{
    static struct tally tally;
    tally = (struct tally){rig, act};
    assert_ok(tierce_each(rig->cache, with_expired, count_visit, &tally));
    return &tally;
}

START_TEST(each_key_is_visited_once)
{
    struct rig *rig = rig_open(_i, "{}");
    ck_assert_uint_eq(tour(rig, true, NULL)->count, 0);
    put_keys(rig->cache, 0, KEYS, NULL);
    ck_assert_uint_eq(tour(rig, false, NULL)->count, KEYS);

    static struct tally first_few = {.limit = 7};
    assert_ok(tierce_each(rig->cache, false, count_visit, &first_few));
    ck_assert_uint_eq(first_few.count, 7);
    ck_assert_int_eq(tierce_each(rig->cache, false, NULL, NULL), TIERCE_INVALID);
    rig_close(rig);
}
END_TEST

START_TEST(entries_of_either_tier_are_visited_but_not_another_cache_s)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}"), *sibling = rig_open_sibling(rig);
    tierce_cache *other;
    assert_ok(tierce_cache_add(rig->handle, "other", "{}", &other));
    put_keys(other, 100, 10, NULL);
    put_keys(rig->cache, 0, 10, NULL);
    assert_ok(tierce_shrink(sibling->cache, 0, NULL));
    put_keys(sibling->cache, 10, 10, NULL);

    struct tally *tally = tour(rig, false, NULL);
    ck_assert_uint_eq(tally->count, 20);
    ck_assert_int_eq(tally->entries[0].tier, TIERCE_TIER_L1);
    ck_assert_int_eq(tally->entries[10].tier, TIERCE_TIER_L2);
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(expired_entries_are_visited_only_on_request)
{
    struct rig *rig = rig_open(_i, "{'ttl': '10s', 'sweep_interval': 'off'}");
    put_keys(rig->cache, 0, 1, NULL);
    put_keys(rig->cache, 1, 1, &(tierce_put_options){.ttl_ms = 15000});
    put_keys(rig->cache, 2, 1, &(tierce_put_options){.ttl_ms = TIERCE_FOREVER});
    support_advance_ms(10000);
    ck_assert_uint_eq(tour(rig, false, NULL)->count, 2);
    support_advance_ms(2000);
    struct tally *tally = tour(rig, true, NULL);
    ck_assert_uint_eq(tally->count, 3);
    ck_assert_int_eq(tally->entries[0].ttl_ms, -2000);
    ck_assert_int_eq(tally->entries[1].ttl_ms, 3000);
    ck_assert_int_eq(tally->entries[2].ttl_ms, INT64_MAX);
    ck_assert_uint_eq(tally->entries[2].age_ms, 12000);
    rig_close(rig);
}
END_TEST

START_TEST(an_idle_entry_that_lives_only_in_l1_is_live)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{'idle_ttl': '16s', 'sweep_interval': 'off'}");
    put_keys(rig->cache, 0, 1, NULL);
    support_advance_ms(500);
    ck_assert_str_eq(rig_get(rig, "k0"), "k0");
    support_advance_ms(15600);
    ck_assert_int_eq(tour(rig, true, NULL)->entries[0].ttl_ms, 400);
    rig_close(rig);
}
END_TEST

START_TEST(invalidated_and_absent_entries_are_never_visited)
{
    struct rig *rig = rig_open(_i, "{'not_found_ttl': '1m', 'sweep_interval': 'off'}");
    struct rig *changer = _i ? rig_open_sibling(rig) : rig;
    put_keys(rig->cache, 0, 2, NULL);
    put_tagged(rig->cache, 2, 5, "old");
    ck_assert_str_eq(rig_get(rig, "k9"), "(not found)");
    rig_invalidate(changer, "k1");
    assert_ok(tierce_invalidate_tag(changer->cache, "old"));
    ck_assert_uint_eq(tour(rig, true, NULL)->count, 1);
    assert_ok(tierce_clear(changer->cache));
    ck_assert_uint_eq(tour(rig, true, NULL)->count, 0);
    if (_i)
        rig_close(changer);
    rig_close(rig);
}
END_TEST

static void invalidate_all(struct tally *tally, const tierce_entry *entry)
{
    (void)entry;
    for (unsigned i = 0; i < 100; i++)
        rig_invalidate(tally->rig, key_of(i));
}

static void rewrite(struct tally *tally, const tierce_entry *entry)
{
    ck_assert_str_eq(rig_get(tally->rig, entry->data), entry->data);
    rig_put(tally->rig, entry->data, entry->data);
}

START_TEST(the_visitor_may_change_the_cache)
{
    struct rig *rig = rig_open(_i, "{}");
    put_keys(rig->cache, 0, 100, NULL);
    ck_assert_uint_eq(tour(rig, false, rewrite)->count, 100);
    ck_assert_uint_eq(tour(rig, false, invalidate_all)->count, 1);
    rig_close(rig);
}
END_TEST

START_TEST(an_entry_that_the_lease_no_longer_covers_is_not_visited)
{
    struct test_broker broker;
    test_broker_start(&broker);
    struct rig *rig =
        rig_open_document("{'bus': {'broker': '%s'}, 'caches': {'c': {}}}", broker.endpoint);
    rig_origin_set(rig, "k0", "k0", NULL);
    assert_eventually(rig_get(rig, "k0") && tour(rig, true, NULL)->count == 1);
    test_broker_kill(&broker);
    support_advance_ms(5000);
    ck_assert_uint_eq(tour(rig, true, NULL)->count, 0);
    rig_close(rig);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("each", &tests);
    tcase_add_checked_fixture(tests, support_freeze_clock, NULL);
    tcase_add_loop_test(tests, each_key_is_visited_once, 0, 2);
    tcase_add_test(tests, entries_of_either_tier_are_visited_but_not_another_cache_s);
    tcase_add_loop_test(tests, expired_entries_are_visited_only_on_request, 0, 2);
    tcase_add_test(tests, an_idle_entry_that_lives_only_in_l1_is_live);
    tcase_add_loop_test(tests, invalidated_and_absent_entries_are_never_visited, 0, 2);
    tcase_add_loop_test(tests, the_visitor_may_change_the_cache, 0, 2);
    tcase_add_test(tests, an_entry_that_the_lease_no_longer_covers_is_not_visited);
    return suite;
}
