/* Warming from a list, a callback and L2, and prefetching. */
#include "tests/core/upkeep.h"

/* An origin and a warmer, for a cache that is added to a rig. */
static struct {
    atomic_int version, loads, calls, runs;
    atomic_bool holding, failing;
    _Atomic pid_t thread;
} source;

static tierce_status load(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)arg, (void)key, (void)key_size;
    char version = (char)('0' + source.version);
    source.thread = gettid();
    source.loads++;
    while (source.holding)
        usleep(200);
    return source.failing ? TIERCE_ORIGIN_FAILED : tierce_reply_value(reply, &version, 1);
}

static tierce_status load_many(void *arg, const tierce_key *keys, tierce_reply *const *replies,
                               size_t count)
{
    source.calls++;
    for (size_t i = 0; i < count; i++)
        load(arg, keys[i].data, keys[i].size, replies[i]);
    return TIERCE_OK;
}

static tierce_status warmer(void *arg, tierce_cache *cache)
{
    (void)arg;
    source.thread = gettid();
    tierce_status status = tierce_put(cache, "warmed", 6, "yes", 3, NULL);
    source.runs++;
    while (source.holding)
        usleep(200);
    return source.failing ? TIERCE_ORIGIN_FAILED : status;
}

/* With ' for ". */
static tierce_cache *add_cache(struct rig *rig, const char *settings)
{
    char json[256];
    snprintf(json, sizeof json, "%s", settings);
    support_requote(json);
    tierce_cache *cache;
    assert_ok(tierce_cache_add(rig->handle, "w", json, &cache));
    return cache;
}

/* Its first character, or zero. */
static char cached(tierce_cache *cache, const char *key)
{
    tierce_value value = {0};
    tierce_get_with(cache, key, strlen(key), &(tierce_get_options){.peek = true}, &value);
    char first = '\0';
    if (value.size)
        first = value.data[0];
    tierce_value_free(&value);
    return first;
}

static tierce_status prefetch(tierce_cache *cache, unsigned count)
{
    static char names[1000][16];
    static tierce_key keys[1000];
    for (unsigned i = 0; i < count; i++)
        keys[i] = (tierce_key){names[i], (size_t)sprintf(names[i], "%s", key_of(i))};
    return tierce_prefetch(cache, keys, count);
}

/* ---- A list and a callback ---- */

START_TEST(setting_the_first_origin_loads_the_warm_keys)
{
    struct rig *rig = rig_open(_i, "{}");
    tierce_cache *cache = add_cache(rig, "{'warm_keys': ['a', 'b', 'a', '']}");
    assert_ok(tierce_set_origin(cache, load, NULL));
    ck_assert(is_in_l1(cache, "a") && is_in_l1(cache, "b") && is_in_l1(cache, ""));
    ck_assert_int_eq(source.thread, gettid());
    ck_assert_uint_eq(stats_of(cache).misses + stats_of(cache).l1_hits, 0);
    assert_ok(tierce_clear(cache));
    assert_ok(tierce_set_origin(cache, load, NULL));
    ck_assert_int_eq(source.loads, 3);
    ck_assert_uint_eq(rig->handle->warmers.thread_count, 0);
    rig_close(rig);
}
END_TEST

START_TEST(warm_keys_come_from_l2_where_they_can)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}"), *sibling = rig_open_sibling(rig);
    assert_ok(
        tierce_set_batch_origin(add_cache(rig, "{'warm_keys': ['a', 'b']}"), load_many, NULL));
    tierce_cache *cache = add_cache(sibling, "{'warm_keys': ['a', 'b', 'c']}");
    assert_ok(tierce_set_batch_origin(cache, load_many, NULL));
    ck_assert_uint_eq(stats_of(cache).entries, 3);
    ck_assert_int_eq(source.loads, 3);
    ck_assert_int_eq(source.calls, 2);
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(warming_in_the_background_cannot_undo_an_invalidation)
{
    struct rig *rig = rig_open(_i, "{}");
    tierce_cache *cache = add_cache(rig, "{'warm_keys': ['a', 'b'], 'warm_in_background': true}");
    source.holding = true;
    assert_ok(tierce_set_origin(cache, load, NULL));
    assert_eventually(source.loads == 1);
    source.version = 1;
    assert_ok(tierce_invalidate(cache, "a", 1));
    source.holding = false;
    assert_eventually(is_at_rest(cache));
    ck_assert_int_eq(cached(cache, "a"), 0);
    ck_assert_int_eq(cached(cache, "b"), '1');
    rig_close(rig);
}
END_TEST

START_TEST(each_interval_reloads_the_keys_and_runs_the_warmer)
{
    struct rig *rig = rig_open(_i, "{}");
    tierce_cache *cache = add_cache(rig, "{'warm_keys': ['a'], 'warm_interval': '1m'}");
    assert_ok(tierce_set_origin(cache, load, NULL));
    assert_ok(tierce_set_warmer(cache, warmer, NULL));
    ck_assert_int_eq(cached(cache, "warmed"), 'y');
    for (int round = 1; round < 4; round++) {
        source.version = round;
        support_advance_ms(60000);
        assert_soon(rig, source.runs == round + 1 && is_at_rest(cache));
        ck_assert_int_eq(cached(cache, "a"), '0' + round);
        ck_assert_int_eq(source.loads, round + 1);
    }
    rig_close(rig);
}
END_TEST

START_TEST(a_forked_child_carries_on_and_shares_the_reloads)
{
    struct rig *rig = rig_open(_i, "{}");
    tierce_cache *cache = add_cache(rig, "{'warm_keys': ['a'], 'warm_interval': '1m'}");
    assert_ok(tierce_set_origin(cache, load, NULL));
    source.version = 1;
    rig->holding = true; /* the child's first call, until the parent has reloaded */
    pid_t child = fork();
    if (!child) {
        source.version = 2;
        assert_eventually(!rig->holding);
        assert_soon(rig, is_in_l1(cache, "a") && is_at_rest(cache));
        ck_assert_int_eq(cached(cache, "a"), _i ? '1' : '2');
        ck_assert_int_eq(source.loads, _i ? 1 : 2);
        end_child(rig);
    }
    support_advance_ms(60000);
    assert_soon(rig, cached(cache, "a") == '1');
    rig->holding = false;
    support_await_child(child);
    rig_close(rig);
}
END_TEST

START_TEST(a_child_finishes_the_warming_that_its_parent_had_begun)
{
    struct rig *rig = rig_open(_i, "{}");
    tierce_cache *cache = add_cache(rig, "{'warm_in_background': true}");
    source.holding = true;
    assert_ok(tierce_set_warmer(cache, warmer, NULL));
    assert_eventually(source.runs == 1);
    ck_assert_int_ne(source.thread, gettid());
    pid_t child = fork();
    source.holding = false;
    if (!child) {
        assert_soon(rig, source.runs == 2);
        end_child(rig);
    }
    support_await_child(child);
    rig_close(rig);
}
END_TEST

START_TEST(a_failing_origin_is_logged_and_given_up_on)
{
    struct rig *rig = rig_open(_i, "{}");
    tierce_cache *cache = add_cache(rig, "{'warm_keys': ['a']}");
    source.failing = true;
    assert_ok(tierce_set_origin(cache, load, NULL));
    ck_assert_int_eq(rig->warnings, 1);
    assert_ok(prefetch(cache, 1000));
    assert_eventually(is_at_rest(cache));
    ck_assert_int_eq(source.loads, 1 + 8);
    ck_assert_int_eq(rig->warnings, 2);
    ck_assert_int_eq(tierce_set_warmer(cache, warmer, NULL), TIERCE_ORIGIN_FAILED);
    ck_assert_int_eq(tierce_set_warmer(cache, NULL, NULL), TIERCE_INVALID);
    rig_close(rig);
}
END_TEST

/* ---- From L2 ---- */

START_TEST(a_new_process_fills_its_l1_with_the_best_of_l2)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{'warm_from_l2': true, 'max_entries': 100}");
    struct rig *reader = rig_open_sibling(rig);
    put_keys(rig->cache, 0, 500, NULL);
    put_tagged(rig->cache, 500, 10, "old");
    assert_ok(tierce_invalidate_tag(rig->cache, "old"));
    for (unsigned i = 0; i < 50; i++)
        rig_get(reader, key_of(i));
    rig_close(reader);

    struct rig *sibling = rig_open_sibling(rig);
    ck_assert_uint_eq(count_in_l1(sibling->cache, 0, 50), 50);
    ck_assert_uint_ge(count_in_l1(sibling->cache, 450, 50), 40); /* recency is approximate */
    ck_assert_uint_eq(rig_stats(sibling).evicted_size, 0);
    rig_close(sibling);

    pid_t child = fork();
    if (!child) {
        assert_eventually(count_in_l1(rig->cache, 0, 50) == 50);
        end_child(rig);
    }
    support_await_child(child);
    rig_close(rig);
}
END_TEST

START_TEST(filling_from_l2_stops_at_the_limit_in_bytes)
{
    struct rig *rig = rig_open(
        RIG_L1_L2, "{'warm_from_l2': true, 'warm_in_background': true, 'max_size': '200kB'}");
    put_megabytes(rig->cache, 1);
    struct rig *sibling = rig_open_sibling(rig);
    assert_eventually(is_at_rest(sibling->cache));
    ck_assert_uint_gt(rig_stats(sibling).bytes, 190000);
    ck_assert_uint_eq(rig_stats(sibling).evicted_size, 0);
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(warming_keeps_no_idle_entry_alive)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{'warm_from_l2': true, 'idle_ttl': '10s'}");
    put_keys(rig->cache, 0, 1, NULL);
    support_advance_ms(9000);
    struct rig *sibling = rig_open_sibling(rig);
    ck_assert(is_in_l1(sibling->cache, "k0"));
    assert_ok(prefetch(sibling->cache, 1));
    assert_eventually(is_at_rest(sibling->cache));
    support_advance_ms(1000);
    ck_assert_str_eq(rig_peek(sibling, "k0"), "(not found)");
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

/* ---- Prefetching ---- */

START_TEST(a_prefetch_loads_what_is_missing_in_batches)
{
    struct rig *rig = rig_open(_i, "{}");
    assert_ok(tierce_set_batch_origin(rig->cache, load_many, NULL));
    put_keys(rig->cache, 0, 100, NULL);
    assert_ok(prefetch(rig->cache, 400));
    assert_eventually(is_at_rest(rig->cache));
    ck_assert_uint_eq(count_in_l1(rig->cache, 0, 400), 400);
    ck_assert_int_eq(source.loads, 300);
    ck_assert_int_eq(source.calls, 2);
    ck_assert_int_eq(rig->loads, 0);
    rig_close(rig);
}
END_TEST

START_TEST(the_prefetch_queue_is_bounded)
{
    struct rig *rig = rig_open(RIG_L1, "{}");
    static const char longest[TIERCE_MAX_KEY_SIZE + 1];
    tierce_key key = {longest, sizeof longest};
    ck_assert_int_eq(tierce_prefetch(rig->cache, &key, 1), TIERCE_TOO_LARGE);
    ck_assert_int_eq(tierce_prefetch(rig->cache, NULL, 1), TIERCE_INVALID);

    key.size--;
    rig->holding = true;
    unsigned accepted = 0;
    while (accepted < 3000 && tierce_prefetch(rig->cache, &key, 1) == TIERCE_OK)
        accepted++;
    ck_assert(accepted > 2000 && accepted < 2100);
    assert_contains(tierce_last_error(), "16 MiB");
    rig->holding = false;
    assert_eventually(is_at_rest(rig->cache));
    assert_ok(tierce_prefetch(rig->cache, &key, 1));
    rig_close(rig);
}
END_TEST

static void *release_on_close(void *handle)
{
    while (!core_is_closing(handle))
        usleep(200);
    source.version = 1;
    source.holding = false;
    return NULL;
}

START_TEST(closing_waits_for_the_load_under_way_and_no_other)
{
    struct rig *rig = rig_open(_i, "{}");
    assert_ok(tierce_set_origin(rig->cache, load, NULL));
    source.holding = true;
    assert_ok(prefetch(rig->cache, 1000));
    assert_eventually(source.loads == 1);
    pthread_t releaser;
    ck_assert_int_eq(pthread_create(&releaser, NULL, release_on_close, rig->handle), 0);
    rig_close(rig);
    ck_assert_int_eq(source.version, 1);
    ck_assert_int_eq(source.loads, 1);
    pthread_join(releaser, NULL);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("warm", &tests);
    tcase_add_checked_fixture(tests, support_freeze_clock, NULL);
    tcase_add_loop_test(tests, setting_the_first_origin_loads_the_warm_keys, 0, 2);
    tcase_add_test(tests, warm_keys_come_from_l2_where_they_can);
    tcase_add_loop_test(tests, warming_in_the_background_cannot_undo_an_invalidation, 0, 2);
    tcase_add_loop_test(tests, each_interval_reloads_the_keys_and_runs_the_warmer, 0, 2);
    tcase_add_loop_test(tests, a_forked_child_carries_on_and_shares_the_reloads, 0, 2);
    tcase_add_loop_test(tests, a_child_finishes_the_warming_that_its_parent_had_begun, 0, 2);
    tcase_add_loop_test(tests, a_failing_origin_is_logged_and_given_up_on, 0, 2);
    tcase_add_test(tests, a_new_process_fills_its_l1_with_the_best_of_l2);
    tcase_add_test(tests, filling_from_l2_stops_at_the_limit_in_bytes);
    tcase_add_test(tests, warming_keeps_no_idle_entry_alive);
    tcase_add_loop_test(tests, a_prefetch_loads_what_is_missing_in_batches, 0, 2);
    tcase_add_test(tests, the_prefetch_queue_is_bounded);
    tcase_add_loop_test(tests, closing_waits_for_the_load_under_way_and_no_other, 0, 2);
    return suite;
}
