/* The calls beyond get and invalidate, and what each does with bad input. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/support/command.h"
#include "tests/support/worker.h"

static char *filled(size_t size)
{
    char *bytes = malloc(size);
    ck_assert_ptr_nonnull(bytes);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(i * 7 >> 3);
    return bytes;
}

static struct rig *open_roomy(enum rig_tiers tiers)
{
    return tiers == RIG_L1 ? rig_open(tiers, "{}")
                           : rig_open_document("{'l2': {'path': '%s'}, 'caches': {'c': {}}}",
                                               support_directory());
}

START_TEST(keys_and_values_are_any_bytes_up_to_their_limits)
{
    struct rig *rig = open_roomy(_i), *reader = _i ? rig_open_sibling(rig) : rig;
    size_t key_sizes[] = {0, 1, 512, 4096, TIERCE_MAX_KEY_SIZE},
           sizes[] = {1, 0, 5000, 16 << 20, 100};
    char *bytes = filled(16 << 20);
    for (size_t i = 0; i < BASE_COUNT(sizes); i++) {
        assert_ok(tierce_put(rig->cache, bytes, key_sizes[i], bytes, sizes[i], NULL));
        for (int read = 0; read < 2; read++) {
            assert_ok(tierce_get(reader->cache, bytes, key_sizes[i], &rig->value));
            ck_assert_uint_eq(rig->value.size, sizes[i]);
            ck_assert(memcmp(rig->value.data, bytes, sizes[i]) == 0 && !rig->value.data[sizes[i]]);
        }
    }
    ck_assert_int_eq(tierce_get(rig->cache, bytes, TIERCE_MAX_KEY_SIZE + 1, &rig->value),
                     TIERCE_TOO_LARGE);
    ck_assert_int_eq(tierce_put(rig->cache, bytes, TIERCE_MAX_KEY_SIZE + 1, "", 0, NULL),
                     TIERCE_TOO_LARGE);
    ck_assert_int_eq(tierce_get(NULL, "k", 1, &rig->value), TIERCE_INVALID);
    ck_assert_int_eq(tierce_get(rig->cache, NULL, 1, &rig->value), TIERCE_INVALID);
    free(bytes);
    if (_i)
        rig_close(reader);
    rig_close(rig);
}
END_TEST

START_TEST(a_put_that_cannot_store_removes_the_older_value)
{
    struct rig *rig = rig_open(_i, "{'max_size': '1MiB'}");
    char *bytes = calloc(1, TIERCE_MAX_VALUE_SIZE + 1);
    size_t sizes[] = {TIERCE_MAX_VALUE_SIZE + 1, 40 << 20};
    for (size_t i = 0; i < BASE_COUNT(sizes); i++) {
        rig_put(rig, "k", "old");
        ck_assert_int_eq(tierce_put(rig->cache, "k", 1, bytes, sizes[i], NULL), TIERCE_TOO_LARGE);
        ck_assert_str_eq(rig_get(rig, "k"), "(not found)");
    }
    rig_put(rig, "k", "old");
    ck_assert_int_eq(tierce_put(rig->cache, "k", 1, "", 0, &(tierce_put_options){.tag_count = 1}),
                     TIERCE_INVALID);
    ck_assert_str_eq(rig_get(rig, "k"), "(not found)");
    free(bytes);
    rig_close(rig);
}
END_TEST

START_TEST(a_result_may_be_the_next_key)
{
    struct rig *rig = rig_open(_i, "{}");
    rig_origin_set(rig, "name", "alias", NULL);
    rig_origin_set(rig, "alias", "target", NULL);
    ck_assert_str_eq(rig_get(rig, rig_get(rig, "name")), "target");
    ck_assert_str_eq(rig_peek(rig, "alias"), "target");
    rig_close(rig);
}
END_TEST

static tierce_status load_argument(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)key, (void)key_size;
    return arg ? tierce_reply_value(reply, arg, strlen(arg)) : TIERCE_OK;
}

START_TEST(a_get_may_bring_its_own_loader)
{
    struct rig *rig = rig_open(_i, "{}");
    tierce_get_options options = {.load = load_argument};
    ck_assert_int_eq(tierce_get_with(rig->cache, "k", 1, &options, &rig->value),
                     TIERCE_ORIGIN_FAILED);
    options.arg = "mine";
    assert_ok(tierce_get_with(rig->cache, "k", 1, &options, &rig->value));
    ck_assert_str_eq(rig_get(rig, "k"), "mine");
    ck_assert_str_eq(rig_peek(rig, "j"), "(not found)");
    ck_assert_int_eq(rig->loads, 0);
    rig_close(rig);
}
END_TEST

START_TEST(a_ticketed_put_is_refused_once_overtaken)
{
    struct rig *rig = rig_open(_i, "{}");
    const char *tags[] = {"t"};
    tierce_put_options options = {.ticket = &rig->value, .tags = tags, .tag_count = 1};
    ck_assert_int_eq(tierce_put(rig->cache, "k", 1, "v", 1, &options), TIERCE_INVALID);
    worker_task *changes[] = {task_invalidate, task_invalidate_tag, task_clear};
    for (int i = 0; i < 3; i++) {
        ck_assert_str_eq(rig_peek(rig, "k"), "(not found)");
        changes[i](rig, i ? "t" : "k");
        ck_assert_int_eq(tierce_put(rig->cache, "k", 1, "v", 1, &options), TIERCE_OVERTAKEN);
    }
    ck_assert_str_eq(rig_peek(rig, "k"), "(not found)");
    rig_invalidate(rig, "another");
    ck_assert_int_eq(tierce_put(rig->cache, "j", 1, "v", 1, &options), TIERCE_INVALID);
    assert_ok(tierce_put(rig->cache, "k", 1, "v", 1, &options));
    ck_assert_str_eq(rig_peek(rig, "k"), "v");
    rig_close(rig);
}
END_TEST

static tierce_status load_batch(void *calls, const tierce_key *keys, tierce_reply *const *replies,
                                size_t count)
{
    *(size_t *)calls = *(size_t *)calls * 10 + count;
    for (size_t i = 0; i < count; i++)
        if (*(const char *)keys[i].data != '?')
            tierce_reply_value(replies[i], keys[i].data, keys[i].size);
    return TIERCE_OK;
}

START_TEST(many_keys_take_one_call_of_the_origin)
{
    struct rig *rig = rig_open(_i, "{}");
    size_t calls = 0; /* each call's size, as a digit */
    assert_ok(tierce_set_batch_origin(rig->cache, load_batch, &calls));
    rig_put(rig, "b", "cached");
    tierce_key keys[] = {{"a", 1}, {"b", 1}, {"?", 1},
                         {"c", 1}, {"a", 1}, {"", TIERCE_MAX_KEY_SIZE + 1}};
    const char *expected[] = {"a", "cached", NULL, "c", "a"};
    tierce_value values[6] = {0};
    tierce_status statuses[6];
    ck_assert_int_eq(tierce_get_many(rig->cache, keys, 6, values, statuses), TIERCE_TOO_LARGE);
    ck_assert_int_eq(calls, 3);
    assert_ok(tierce_get_many(rig->cache, keys, 5, values, statuses));
    ck_assert_int_eq(calls, 31);
    for (int i = 0; i < 5; i++) {
        ck_assert_int_eq(statuses[i], expected[i] ? TIERCE_OK : TIERCE_NOT_FOUND);
        if (expected[i])
            ck_assert_str_eq(values[i].data, expected[i]);
        tierce_value_free(&values[i]);
    }
    ck_assert_int_eq(rig->loads, 0);
    rig_close(rig);
}
END_TEST

START_TEST(a_batch_of_changes_keeps_its_order)
{
    struct rig *rig = rig_open(_i, "{}");
    const char *tags[] = {"t"};
    tierce_put_options tagged = {.tags = tags, .tag_count = 1};
    tierce_change changes[] = {
        {TIERCE_CHANGE_PUT, {"a", 1}, "1", 1},
        {TIERCE_CHANGE_INVALIDATE, {"a", 1}},
        {TIERCE_CHANGE_INVALIDATE, {"b", 1}},
        {TIERCE_CHANGE_PUT, {"b", 1}, "1", 1},
        {TIERCE_CHANGE_PUT, {"b", 1}, "2", 1},
        {TIERCE_CHANGE_PUT, {"c", 1}, "1", 1, &tagged},
        {TIERCE_CHANGE_INVALIDATE_TAG, {"t", 1}},
        {TIERCE_CHANGE_PUT, {NULL, 1}},
        {TIERCE_CHANGE_PUT, {"d", 1}, "1", 1, &tagged},
    };
    ck_assert_int_eq(tierce_apply(rig->cache, changes, BASE_COUNT(changes)), TIERCE_INVALID);
    struct rig *readers[] = {rig, _i ? rig_open_sibling(rig) : rig};
    for (int i = 0; i < 2; i++) {
        ck_assert_str_eq(rig_peek(readers[i], "a"), "(not found)");
        ck_assert_str_eq(rig_peek(readers[i], "b"), "2");
        ck_assert_str_eq(rig_peek(readers[i], "c"), "(not found)");
        ck_assert_str_eq(rig_peek(readers[i], "d"), "1");
    }
    if (_i)
        rig_close(readers[1]);
    rig_close(rig);
}
END_TEST

START_TEST(a_batch_longer_than_the_journal_spares_other_entries)
{
    enum {
        COUNT = 60000
    };
    struct rig *rig = rig_open(_i, "{}");
    rig_put(rig, "untouched", "v");
    static int keys[COUNT];
    static tierce_change changes[COUNT];
    for (int i = 0; i < COUNT; i++) {
        keys[i] = i;
        changes[i] = (tierce_change){
            i % 2 ? TIERCE_CHANGE_PUT : TIERCE_CHANGE_INVALIDATE, {&keys[i], sizeof i}, "v", 1};
    }
    assert_ok(tierce_apply(rig->cache, changes, COUNT));
    ck_assert_int_eq(rig_stats(rig).entries, COUNT / 2 + 1);
    ck_assert_str_eq(rig_peek(rig, "untouched"), "v");
    rig_close(rig);
}
END_TEST

START_TEST(a_borrowed_value_is_not_copied_and_outlives_its_entry)
{
    struct rig *rig = rig_open(_i, "{}");
    enum {
        SIZE = 1 << 20
    };
    char *bytes = filled(SIZE);
    assert_ok(tierce_put(rig->cache, "k", 1, bytes, SIZE, NULL));
    tierce_value other = {0};
    tierce_get_options borrow = {.borrow = true};
    assert_ok(tierce_get_with(rig->cache, "k", 1, &borrow, &rig->value));
    assert_ok(tierce_get_with(rig->cache, "k", 1, &borrow, &other));
    ck_assert_ptr_eq(rig->value.data, other.data);
    tierce_value_free(&other);
    for (int i = 0; i < 50; i++)
        assert_ok(tierce_put(rig->cache, "k", 1, bytes + 1, SIZE - 1, NULL));
    ck_assert(rig->value.size == SIZE && memcmp(rig->value.data, bytes, SIZE) == 0);
    rig_put(rig, "k", "small");
    ck_assert_str_eq(rig_get(rig, "k"), "small");
    free(bytes);
    rig_close(rig);
}
END_TEST

/* ---- Updates ---- */

static tierce_status increment(void *arg, const tierce_value *current, tierce_reply *reply)
{
    (void)arg;
    char text[24];
    int size =
        snprintf(text, sizeof text, "%ld", (current ? strtol(current->data, NULL, 10) : 0) + 1);
    return tierce_reply_value(reply, text, (size_t)size);
}

static void *count_up(void *cache)
{
    for (int i = 0; i < 2000; i++)
        if (tierce_update(cache, "n", 1, increment, NULL, NULL) != TIERCE_OK)
            i--; /* a holder of L2's gate was descheduled for long */
    return NULL;
}

static const char *task_count_up(struct rig *rig, const char *argument)
{
    (void)argument;
    pthread_t thread;
    pthread_create(&thread, NULL, count_up, rig->cache);
    count_up(rig->cache);
    pthread_join(thread, NULL);
    return rig_peek(rig, "n");
}

START_TEST(no_update_is_lost_between_threads_or_processes)
{
    struct rig *host =
        _i ? rig_plan("{'l2': {'path': '%s'}, 'caches': {'c': {}}}", support_directory())
           : rig_plan("{'caches': {'c': {}}}");
    struct worker *workers[] = {worker_start(host), worker_start(host)};
    for (int i = 0; i < 2; i++)
        worker_ask(workers[i], task_count_up, "");
    for (int i = 0; i < 2; i++)
        worker_answer(workers[i]);
    for (int i = 0; i < 2; i++) {
        ck_assert_str_eq(worker_peek(workers[i], "n"), _i ? "8000" : "4000");
        worker_stop(workers[i]);
    }
}
END_TEST

static tierce_status put_if_absent(void *arg, const tierce_value *current, tierce_reply *reply)
{
    return current ? TIERCE_OK : tierce_reply_value(reply, arg, strlen(arg));
}

START_TEST(an_update_may_leave_the_value_and_keeps_its_deadline)
{
    support_freeze_clock();
    struct rig *rig = rig_open(_i, "{'ttl': '100ms'}");
    assert_ok(tierce_update(rig->cache, "k", 1, put_if_absent, "7", &rig->value));
    assert_ok(tierce_update(rig->cache, "k", 1, put_if_absent, "9", &rig->value));
    ck_assert_str_eq(rig->value.data, "7");
    support_advance_ms(99);
    assert_ok(tierce_update(rig->cache, "k", 1, increment, NULL, &rig->value));
    ck_assert_str_eq(rig->value.data, "8");
    support_advance_ms(1);
    assert_ok(tierce_update(rig->cache, "k", 1, increment, NULL, &rig->value));
    ck_assert_str_eq(rig->value.data, "1");
    rig_close(rig);
}
END_TEST

START_TEST(an_update_is_refused_under_the_lease)
{
    struct rig *rig = rig_open_document(
        "{'bus': {'broker': 'ipc://%s/none'}, 'caches': {'c': {}, 'own': {'scope': 'host'}}}",
        support_directory());
    ck_assert_int_eq(tierce_update(rig->cache, "n", 1, increment, NULL, NULL), TIERCE_INVALID);
    assert_contains(tierce_last_error(), "lease");
    assert_ok(tierce_update(tierce_cache_named(rig->handle, "own"), "n", 1, increment, NULL, NULL));
    rig_close(rig);
}
END_TEST

/* ---- Caches ---- */

START_TEST(a_cache_added_at_run_time_is_shared_and_apart)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}"), *sibling = rig_open_sibling(rig);
    tierce_cache *added, *same;
    assert_ok(tierce_cache_add(rig->handle, "added", "{\"ttl\": \"1h\"}", &added));
    assert_ok(tierce_cache_add(sibling->handle, "added", NULL, &same));
    ck_assert_int_eq(tierce_cache_add(rig->handle, "added", "{}", NULL), TIERCE_INVALID);
    ck_assert_ptr_eq(tierce_cache_named(rig->handle, "added"), added);
    assert_ok(tierce_put(added, "k", 1, "v", 1, NULL));
    assert_ok(tierce_clear(rig->cache));
    assert_ok(tierce_get(same, "k", 1, &rig->value));
    ck_assert_str_eq(rig_peek(rig, "k"), "(not found)");
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(a_cache_outside_l2_keeps_the_promises)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{'l2': false}"), *sibling = rig_open_sibling(rig);
    rig_put(sibling, "k", "theirs");
    ck_assert_str_eq(rig_peek(rig, "k"), "(not found)");
    rig_put(rig, "k", "mine");
    ck_assert_str_eq(rig_peek(rig, "k"), "mine");
    ck_assert_str_eq(rig_peek(sibling, "k"), "(not found)");
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

START_TEST(hits_in_l1_keep_an_entry_in_l2_unless_it_is_fifo)
{
    struct rig *rig = rig_open_document(
        "{'l2': {'path': '%s', 'max_size': '8MiB'}, 'caches': {'c': {'l2_policy': '%s'}}}",
        support_directory(), _i ? "fifo" : "recency");
    rig_put(rig, "hot", "v");
    char cold[500] = {0};
    for (int key = 0; key < 40000; key++) {
        tierce_put(rig->cache, &key, sizeof key, cold, sizeof cold, NULL);
        rig_peek(rig, "hot");
    }
    ck_assert_int_eq(rig->value.tier, TIERCE_TIER_L1);
    struct rig *sibling = rig_open_sibling(rig);
    ck_assert_str_eq(rig_peek(sibling, "hot"), _i ? "(not found)" : "v");
    rig_close(sibling);
    rig_close(rig);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("operations", &tests);
    tcase_add_loop_test(tests, keys_and_values_are_any_bytes_up_to_their_limits, 0, 2);
    tcase_add_loop_test(tests, a_put_that_cannot_store_removes_the_older_value, 0, 2);
    tcase_add_loop_test(tests, a_result_may_be_the_next_key, 0, 2);
    tcase_add_loop_test(tests, a_get_may_bring_its_own_loader, 0, 2);
    tcase_add_loop_test(tests, a_ticketed_put_is_refused_once_overtaken, 0, 2);
    tcase_add_loop_test(tests, many_keys_take_one_call_of_the_origin, 0, 2);
    tcase_add_loop_test(tests, a_batch_of_changes_keeps_its_order, 0, 2);
    tcase_add_loop_test(tests, a_batch_longer_than_the_journal_spares_other_entries, 0, 2);
    tcase_add_loop_test(tests, a_borrowed_value_is_not_copied_and_outlives_its_entry, 0, 2);
    tcase_add_loop_test(tests, no_update_is_lost_between_threads_or_processes, 0, 2);
    tcase_add_loop_test(tests, an_update_may_leave_the_value_and_keeps_its_deadline, 0, 2);
    tcase_add_test(tests, an_update_is_refused_under_the_lease);
    tcase_add_test(tests, a_cache_added_at_run_time_is_shared_and_apart);
    tcase_add_test(tests, a_cache_outside_l2_keeps_the_promises);
    tcase_add_loop_test(tests, hits_in_l1_keep_an_entry_in_l2_unless_it_is_fifo, 0, 2);
    return suite;
}
