/* Loads that race with changes and with each other, across threads and processes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/thread.h"
#include "base/util.h"
#include "tests/support/worker.h"

static struct rig *plan_host(const char *cache)
{
    return rig_plan("{'l2': {'path': '%s', 'max_size': '32MiB'}, 'caches': {'c': %s}}",
                    support_directory(), cache);
}

/* A member of the planned host in this process, with the host's origin. */
static struct rig *join(struct rig *host)
{
    return rig_connect(rig_plan("%s", host->config), host);
}

static const struct {
    const char *before;
    worker_task *change;
    const char *argument;
} overtakers[] = {
    {"v1", task_invalidate, "k"}, {"v1", task_invalidate_tag, "t"}, {"v1", task_clear, ""},
    {"v1", task_put, "k=v2"},     {NULL, task_invalidate, "k"},
};

START_TEST(an_overtaken_load_is_neither_awaited_nor_stored)
{
    struct rig *host = plan_host("{'not_found_ttl': '1h', 'load_timeout': '1h'}");
    struct worker *changer = worker_start(host), *sibling = worker_start(host);
    struct rig *rig = join(host);
    size_t which = _i / 2;
    rig_origin_set(host, "k", overtakers[which].before, "t");
    host->holding = true;
    struct rig_thread loader = {0};
    rig_thread_get(&loader, rig, "k");
    assert_eventually(host->loads == 1);

    host->passing = true;
    rig_origin_set(host, "k", "v2", "t");
    assert_done(changer, overtakers[which].change, overtakers[which].argument);
    if (_i % 2)
        ck_assert_str_eq(rig_get(rig, "k"), "v2");
    ck_assert_str_eq(worker_get(sibling, "k"), "v2");
    ck_assert_str_eq(rig_get(rig, "k"), "v2");

    host->holding = false;
    ck_assert_str_eq(rig_thread_join(&loader), overtakers[which].before ? "v1" : "(not found)");
    ck_assert_str_eq(rig_peek(rig, "k"), "v2");
    ck_assert_str_eq(worker_peek(changer, "k"), "v2");
    ck_assert_int_eq(rig_stats(rig).loads_discarded, 1);
    rig_close(rig);
    worker_stop(changer);
    worker_stop(sibling);
}
END_TEST

START_TEST(an_overtaken_load_is_not_stored_without_an_l2)
{
    struct rig *rig = rig_open(RIG_L1, "{'not_found_ttl': '1h', 'load_timeout': '1h'}");
    rig_origin_set(rig, "k", overtakers[_i].before, "t");
    rig->holding = true;
    struct rig_thread loader = {0};
    rig_thread_get(&loader, rig, "k");
    assert_eventually(rig->loads == 1);
    rig->passing = true;
    rig_origin_set(rig, "k", "v2", "t");
    ck_assert_str_eq(overtakers[_i].change(rig, overtakers[_i].argument), "ok");
    ck_assert_str_eq(rig_get(rig, "k"), "v2");
    rig->holding = false;
    rig_thread_join(&loader);
    ck_assert_str_eq(rig_peek(rig, "k"), "v2");
    rig_close(rig);
}
END_TEST

START_TEST(unrelated_changes_do_not_starve_a_slow_load)
{
    struct rig *rig = rig_open(_i, "{}");
    rig_origin_set(rig, "k", "v1", "t");
    rig->holding = true;
    struct rig_thread loader = {0};
    rig_thread_get(&loader, rig, "k");
    assert_eventually(rig->loads == 1);
    for (int other = 0; other < 2000; other++)
        assert_ok(tierce_invalidate(rig->cache, &other, sizeof other));
    assert_ok(tierce_invalidate_tag(rig->cache, "another"));
    rig->holding = false;
    rig_thread_join(&loader);
    ck_assert_str_eq(rig_peek(rig, "k"), "v1");
    rig_close(rig);
}
END_TEST

/* ---- Spinning readers ---- */

enum {
    ROUNDS = 10000,
    READER_PROCESSES = 2,
    READER_THREADS = 4
};

static struct {
    atomic_int version, finished;
    atomic_bool cached, broken;
} * rounds;

static tierce_status load_version(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)arg, (void)key, (void)key_size;
    int version = rounds->version;
    return tierce_reply_value(reply, &version, sizeof version);
}

static void *spin(void *cache)
{
    tierce_value value = {0};
    bool sound = true;
    for (int done = 0, version = 0; sound && done < ROUNDS;) {
        done = rounds->finished;
        sound = tierce_get_with(cache, "k", 1, &(tierce_get_options){.load = load_version},
                                &value) == TIERCE_OK;
        if (sound)
            memcpy(&version, value.data, sizeof version);
        sound &= version >= done;
        if (value.tier == TIERCE_TIER_L1) {
            rounds->cached = true;
            sched_yield();
        }
    }
    tierce_value_free(&value);
    if (!sound)
        rounds->broken = true;
    return sound ? cache : NULL;
}

static const char *task_spin(struct rig *rig, const char *argument)
{
    (void)argument;
    pthread_t threads[READER_THREADS];
    for (int i = 0; i < READER_THREADS; i++)
        pthread_create(&threads[i], NULL, spin, rig->cache);
    const char *verdict = "ok";
    for (int i = 0; i < READER_THREADS; i++) {
        void *sound;
        pthread_join(threads[i], &sound);
        verdict = sound ? verdict : "a stale read";
    }
    return verdict;
}

START_TEST(no_read_after_a_round_sees_an_older_version)
{
    struct rig *host = plan_host("{}");
    rounds = support_shared(sizeof *rounds);
    struct worker *readers[READER_PROCESSES];
    for (int i = 0; i < READER_PROCESSES; i++) {
        readers[i] = worker_start(host);
        worker_ask(readers[i], task_spin, "");
    }
    struct rig *rig = join(host);
    for (int round = 1; round <= ROUNDS; round++) {
        rounds->version = round;
        tierce_invalidate(rig->cache, "k", 1);
        rounds->finished = round;
        /* Most rounds fall on loads under way; some wait until the value is cached. */
        rounds->cached = false;
        while (round % 50 == 1 && !rounds->cached && !rounds->broken)
            sched_yield();
        for (uint64_t until_ns = base_real_ns() + base_thread_random() % 20000;
             base_real_ns() < until_ns;)
            ;
    }
    for (int i = 0; i < READER_PROCESSES; i++) {
        ck_assert_str_eq(worker_answer(readers[i]), "ok");
        worker_stop(readers[i]);
    }
    rig_close(rig);
}
END_TEST

/* ---- Sharing a load ---- */

enum {
    WAITERS = 7
};

/* Whether its main thread has begun the task and is asleep, as a waiter is. */
static bool is_waiting(struct worker *worker)
{
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", worker->pid);
    bool begun = worker->begun == worker->asked;
    FILE *file = fopen(path, "re");
    ck_assert_int_eq(fscanf(file, "%*s %*s %c", &state), 1);
    fclose(file);
    return begun && state == 'S';
}

START_TEST(concurrent_misses_on_a_host_share_one_load)
{
    const char *expected[] = {"v1", "(not found)", "(failed)"};
    struct rig *host = plan_host("{'load_timeout': '1h'}");
    struct worker *workers[3];
    for (int i = 0; i < 3; i++)
        workers[i] = worker_start(host);
    struct rig *rig = join(host);
    rig_origin_set(host, "k", _i == 0 ? "v1" : NULL, NULL);
    host->failing = _i == 2;
    host->holding = true;
    struct rig_thread threads[WAITERS] = {0};
    for (int i = 0; i < WAITERS; i++)
        rig_thread_get(&threads[i], rig, "k");
    assert_eventually(host->loads == 1 && rig_stats(rig).misses == WAITERS);
    for (int i = 0; i < 3; i++) {
        worker_ask(workers[i], rig_get, "k");
        for (int look = 0; look < 20; look++) {
            assert_eventually(is_waiting(workers[i]));
            usleep(1000);
        }
    }

    host->holding = false;
    for (int i = 0; i < WAITERS; i++)
        ck_assert_str_eq(rig_thread_join(&threads[i]), expected[_i]);
    for (int i = 0; i < 3; i++) {
        ck_assert_str_eq(worker_answer(workers[i]), expected[_i]);
        worker_stop(workers[i]);
    }
    ck_assert_int_eq(host->loads, 1);
    host->failing = false;
    rig_origin_set(host, "k", "v1", NULL);
    ck_assert_str_eq(rig_get(rig, "k"), "v1"); /* neither outcome was cached */
    rig_close(rig);
}
END_TEST

START_TEST(one_waiter_takes_over_from_a_killed_or_stopped_loader)
{
    bool killed = _i;
    struct rig *host = plan_host(killed ? "{'load_timeout': '1h'}" : "{'load_timeout': '1500ms'}");
    struct worker *loader = worker_start(host), *waiters[WAITERS];
    for (int i = 0; i < WAITERS; i++)
        waiters[i] = worker_start(host);
    rig_origin_set(host, "k", "v1", NULL);
    host->holding = true;
    uint64_t began_ms = base_real_ms();
    worker_ask(loader, rig_get, "k");
    assert_eventually(host->loads == 1);
    host->passing = true;
    worker_pause(loader);
    for (int i = 0; i < WAITERS; i++)
        worker_ask(waiters[i], rig_get, "k");
    if (killed)
        worker_kill(loader);

    for (int i = 0; i < WAITERS; i++)
        ck_assert_str_eq(worker_answer(waiters[i]), "v1");
    ck_assert_int_eq(host->loads, 2);
    if (!killed) {
        ck_assert_uint_ge(base_real_ms() - began_ms, 1500);
        worker_kill(loader);
    }
    for (int i = 0; i < WAITERS; i++)
        worker_stop(waiters[i]);
}
END_TEST

START_TEST(a_thread_takes_over_a_load_that_outlasts_its_timeout)
{
    struct rig *rig = rig_open(_i, "{'load_timeout': '300ms'}");
    rig_origin_set(rig, "k", "v1", NULL);
    rig->holding = true;
    struct rig_thread loader = {0};
    rig_thread_get(&loader, rig, "k");
    assert_eventually(rig->loads == 1);
    rig->passing = true;
    ck_assert_str_eq(rig_get(rig, "k"), "v1");
    ck_assert(!loader.done);
    rig->holding = false;
    ck_assert_str_eq(rig_thread_join(&loader), "v1");
    rig_close(rig);
}
END_TEST

START_TEST(a_get_keeps_its_own_deadline)
{
    struct rig *rig = rig_open(_i, "{'load_timeout': '1h'}");
    rig->holding = true;
    struct rig_thread loader = {0};
    rig_thread_get(&loader, rig, "k");
    assert_eventually(rig->loads == 1);
    ck_assert_int_eq(
        tierce_get_with(rig->cache, "k", 1, &(tierce_get_options){.timeout_ms = 20}, &rig->value),
        TIERCE_TIMEOUT);
    ck_assert_int_eq(rig_stats(rig).load_timeouts, 1);
    rig->holding = false;
    rig_thread_join(&loader);
    rig_close(rig);
}
END_TEST

static const char *task_ask_for_absent_keys(struct rig *rig, const char *count)
{
    for (long i = strtol(count, NULL, 10); i > 0; i--) {
        long key[] = {getpid(), i};
        if (tierce_get(rig->cache, key, sizeof key, &rig->value) != TIERCE_NOT_FOUND)
            return tierce_last_error();
    }
    return "ok";
}

START_TEST(a_flood_of_absent_keys_is_capped_and_spares_hot_keys)
{
    struct rig *host = plan_host(
        "{'max_loads': 2, 'max_entries': 100, 'not_found_ttl': '1h', 'load_timeout': '1h'}");
    struct worker *workers[] = {worker_start(host), worker_start(host)};
    struct rig *rig = join(host);
    rig_origin_set(host, "hot", "v1", NULL);
    ck_assert_str_eq(rig_get(rig, "hot"), "v1");

    host->holding = true;
    for (int i = 0; i < 2; i++)
        worker_ask(workers[i], task_ask_for_absent_keys, "25000");
    assert_eventually(host->loads == 3);
    ck_assert_int_eq(
        tierce_get_with(rig->cache, "x", 1, &(tierce_get_options){.timeout_ms = 20}, &rig->value),
        TIERCE_TIMEOUT);
    assert_contains(tierce_last_error(), "max_loads");
    ck_assert_int_eq(host->loads, 3);

    host->holding = false;
    for (int round = 0; round < 1000; round++) {
        long first = round * 50L;
        for (long key = first; key < first + 50; key++)
            tierce_get(rig->cache, &key, sizeof key, &rig->value);
        ck_assert_str_eq(rig_peek(rig, "hot"), "v1");
    }
    ck_assert_int_eq(rig->value.tier, TIERCE_TIER_L1);
    for (int i = 0; i < 2; i++) {
        ck_assert_str_eq(worker_answer(workers[i]), "ok");
        worker_stop(workers[i]);
    }
    ck_assert_int_eq(host->loads, 100001);
    rig_close(rig);
}
END_TEST

START_TEST(a_killed_loader_gives_back_its_place_under_the_cap)
{
    struct rig *host = plan_host("{'max_loads': 1, 'load_timeout': '1h'}");
    struct worker *loader = worker_start(host), *next = worker_start(host);
    host->holding = true;
    worker_ask(loader, rig_get, "a");
    assert_eventually(host->loads == 1);
    host->passing = true;
    worker_kill(loader);
    ck_assert_str_eq(worker_get(next, "b"), "(not found)");
    worker_stop(next);
}
END_TEST

/* ---- Callbacks ---- */

static tierce_status load_by_getting(void *cache, const void *key, size_t key_size,
                                     tierce_reply *reply)
{
    if (key_size == 1)
        return tierce_reply_value(reply, key, 1);
    tierce_value inner = {0};
    bool itself = *(const char *)key == '!';
    tierce_status status = tierce_get(cache, key, itself ? key_size : key_size - 1, &inner);
    if (status == TIERCE_OK)
        status = tierce_reply_value(reply, inner.data, inner.size);
    tierce_value_free(&inner);
    return status;
}

START_TEST(an_origin_may_get_other_keys_but_not_its_own)
{
    struct rig *rig = rig_open(_i, "{'max_loads': 1, 'load_timeout': '1h'}");
    assert_ok(tierce_set_origin(rig->cache, load_by_getting, rig->cache));
    ck_assert_str_eq(rig_get(rig, "abc"), "a");
    ck_assert_str_eq(rig_get(rig, "!!"), "(failed)");
    ck_assert_int_eq(rig->status, TIERCE_INVALID);
    rig_close(rig);
}
END_TEST

static void *close_handle(void *arg)
{
    struct rig *rig = arg;
    tierce_close(rig->handle);
    rig->passing = true;
    return NULL;
}

START_TEST(closing_waits_for_a_callback)
{
    struct rig *rig = rig_open(_i, "{}");
    rig_origin_set(rig, "k", "v1", NULL);
    rig->holding = true;
    struct rig_thread loader = {0};
    rig_thread_get(&loader, rig, "k");
    assert_eventually(rig->loads == 1);
    pthread_t closer;
    ck_assert_int_eq(pthread_create(&closer, NULL, close_handle, rig), 0);
    for (uint64_t until_ms = base_real_ms() + 50; support_pause(until_ms);)
        ck_assert(!rig->passing);
    rig->holding = false;
    ck_assert_str_eq(rig_thread_join(&loader), "v1");
    pthread_join(closer, NULL);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("loads", &tests);
    tcase_add_loop_test(tests, an_overtaken_load_is_neither_awaited_nor_stored, 0,
                        2 * BASE_COUNT(overtakers));
    tcase_add_loop_test(tests, an_overtaken_load_is_not_stored_without_an_l2, 0,
                        BASE_COUNT(overtakers));
    tcase_add_loop_test(tests, unrelated_changes_do_not_starve_a_slow_load, 0, 2);
    tcase_add_test(tests, no_read_after_a_round_sees_an_older_version);
    tcase_add_loop_test(tests, concurrent_misses_on_a_host_share_one_load, 0, 3);
    tcase_add_loop_test(tests, one_waiter_takes_over_from_a_killed_or_stopped_loader, 0, 2);
    tcase_add_loop_test(tests, a_thread_takes_over_a_load_that_outlasts_its_timeout, 0, 2);
    tcase_add_loop_test(tests, a_get_keeps_its_own_deadline, 0, 2);
    tcase_add_test(tests, a_flood_of_absent_keys_is_capped_and_spares_hot_keys);
    tcase_add_test(tests, a_killed_loader_gives_back_its_place_under_the_cap);
    tcase_add_loop_test(tests, an_origin_may_get_other_keys_but_not_its_own, 0, 2);
    tcase_add_loop_test(tests, closing_waits_for_a_callback, 0, 2);
    return suite;
}
