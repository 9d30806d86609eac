/* Reloading the keys that were hottest before a flush or a restart. */
#include <glob.h>
#include <sys/stat.h>

#include "tests/core/upkeep.h"
#include "tests/support/broker.h"

enum {
    KEYS = 40,
    FIRST_HOT = 20,
    HOT = 5
};

static const char *directory;

static void set_up(void)
{
    support_freeze_clock();
    directory = support_directory();
}

static struct rig *open_hot(enum rig_tiers tiers, const char *policy, const char *more)
{
    char l2[128] = "";
    if (tiers == RIG_L1_L2)
        snprintf(l2, sizeof l2, "'l2': {'path': '%s', 'max_size': '8MiB'},", directory);
    struct rig *rig = rig_open_document(
        "{%s %s 'caches': {'c': {'warm_hottest': %d, 'policy': '%s'}}}", l2, more, HOT, policy);
    for (unsigned i = 0; i < KEYS; i++)
        rig_origin_set(rig, key_of(i), "value", NULL);
    return rig;
}

static void read_keys(struct rig *rig)
{
    for (unsigned i = 0; i < KEYS; i++)
        ck_assert_str_eq(rig_get(rig, key_of(i)), "value");
    for (unsigned i = 0; i < 4 * HOT; i++)
        ck_assert_str_eq(rig_get(rig, key_of(FIRST_HOT + i % HOT)), "value");
}

static void await_note(struct rig *rig)
{
    support_advance_ms(1000);
    assert_soon(rig, rig->cache->warming.note_ms > base_now_ms() && is_at_rest(rig->cache));
}

static void assert_rewarmed(struct rig *rig, int loads_before)
{
    assert_soon(rig, rig->loads > loads_before && is_at_rest(rig->cache) &&
                         count_in_l1(rig->cache, FIRST_HOT, HOT) == HOT);
    ck_assert_uint_eq(rig_stats(rig).entries, HOT);
}

/* Valid until the next call; empty if there is none. */
static const char *find_file(const char *pattern)
{
    static char path[256];
    snprintf(path, sizeof path, "%s/%s", directory, pattern);
    glob_t found;
    snprintf(path, sizeof path, "%s", glob(path, 0, NULL, &found) ? "" : found.gl_pathv[0]);
    globfree(&found);
    return path;
}

/* As a reboot does. */
static void lose_the_host_s_files(void)
{
    while (*find_file("[!h]*"))
        ck_assert_int_eq(unlink(find_file("[!h]*")), 0);
}

static tierce_status echo(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)arg;
    return tierce_reply_value(reply, key, key_size);
}

/* How many of the hot keys a new process has once it has set its origin. */
static unsigned restart(const char *config)
{
    lose_the_host_s_files();
    tierce *handle;
    assert_ok(tierce_open(config, &handle));
    tierce_cache *cache = tierce_cache_named(handle, "c");
    assert_ok(tierce_set_origin(cache, echo, NULL));
    unsigned count = count_in_l1(cache, FIRST_HOT, HOT);
    ck_assert_uint_eq(stats_of(cache).entries, count);
    tierce_close(handle);
    return count;
}

/* Free it. */
static char *run_and_close(void)
{
    struct rig *rig = open_hot(RIG_L1_L2, "adaptive", "");
    char *config = strdup(rig->config);
    read_keys(rig);
    rig_close(rig);
    return config;
}

START_TEST(the_hottest_keys_are_reloaded_after_each_clear)
{
    static const char *const policies[] = {"adaptive", "lru", "lfu", "fifo", "random", "arc"};
    struct rig *rig = open_hot(_i % 2, policies[_i / 2], "");
    read_keys(rig);
    await_note(rig);
    rig_origin_set(rig, key_of(FIRST_HOT), "newer", NULL);
    for (int round = 0; round < 2; round++) {
        int loads = rig->loads;
        assert_ok(tierce_clear(rig->cache));
        assert_rewarmed(rig, loads);
        ck_assert_int_eq(rig->loads, loads + HOT);
    }
    ck_assert_str_eq(rig_peek(rig, key_of(FIRST_HOT)), "newer");
    rig_close(rig);
}
END_TEST

START_TEST(they_are_reloaded_after_l2_s_files_are_replaced)
{
    struct rig *rig = open_hot(RIG_L1_L2, "adaptive", "");
    read_keys(rig);
    await_note(rig);
    ck_assert_int_eq(unlink(find_file("hottest-*")), 0);
    ck_assert_int_eq(unlink(find_file("control")), 0);
    assert_rewarmed(rig, KEYS);
    rig_close(rig);
}
END_TEST

START_TEST(they_are_reloaded_after_the_broker_loses_its_history)
{
    struct test_broker broker;
    test_broker_start(&broker);
    char bus[128];
    snprintf(bus, sizeof bus, "'bus': {'broker': '%s', 'max_staleness': '1s'},", broker.endpoint);
    struct rig *rig = open_hot(RIG_L1_L2, "adaptive", bus);
    assert_ok(tierce_sync(rig->handle, 20000));
    read_keys(rig);
    await_note(rig);
    int loads = rig->loads;
    broker.data = support_directory();
    test_broker_restart(&broker);
    assert_rewarmed(rig, loads);
    rig_close(rig);
    test_broker_stop(&broker);
}
END_TEST

START_TEST(they_are_reloaded_after_restarts_that_lose_l2)
{
    char *config = run_and_close();
    struct stat status;
    ck_assert_int_eq(stat(find_file("hottest-*"), &status), 0);
    ck_assert_uint_eq(status.st_mode & 0777, 0600);
    ck_assert_uint_eq(restart(config), HOT);
    ck_assert_uint_eq(restart(config), HOT);
    free(config);
}
END_TEST

START_TEST(they_outlive_a_process_that_never_closed)
{
    pid_t child = fork();
    if (!child) {
        struct rig *rig = open_hot(RIG_L1_L2, "adaptive", "");
        read_keys(rig);
        support_advance_ms(30000);
        await_note(rig);
        _exit(EXIT_SUCCESS);
    }
    support_await_child(child);
    lose_the_host_s_files();
    struct rig *rig = open_hot(RIG_L1_L2, "adaptive", "");
    ck_assert_int_eq(rig->loads, HOT);
    rig_close(rig);
}
END_TEST

START_TEST(a_process_that_did_little_leaves_them_alone)
{
    char *config = run_and_close();
    tierce *handle;
    assert_ok(tierce_open(config, &handle));
    put_keys(tierce_cache_named(handle, "c"), 100, 10, NULL);
    tierce_close(handle);
    ck_assert_uint_eq(restart(config), HOT);
    free(config);
}
END_TEST

START_TEST(a_damaged_file_is_logged_and_passed_over)
{
    free(run_and_close());
    const char *path = find_file("hottest-*");
    if (_i < 2) {
        ck_assert_int_eq(truncate(path, _i ? 30 : 0), 0);
    } else {
        FILE *file = fopen(path, "r+e");
        ck_assert(file && fseek(file, _i == 2 ? 8 : 27, SEEK_SET) == 0 && fputc('7', file) > 0);
        fclose(file);
    }
    lose_the_host_s_files();
    struct rig *rig = open_hot(RIG_L1_L2, "adaptive", "");
    ck_assert_int_eq(rig->loads, 0);
    ck_assert_int_eq(rig->warnings, 1);
    rig_close(rig);
}
END_TEST

START_TEST(a_drop_forgets_them)
{
    struct rig *rig = open_hot(_i, "adaptive", "");
    read_keys(rig);
    await_note(rig);
    assert_ok(tierce_cache_drop(rig->cache));
    assert_soon(rig, !rig->cache->warming.hottest && is_at_rest(rig->cache));
    ck_assert_int_eq(rig->loads, KEYS);
    rig_close(rig);
    ck_assert_str_eq(find_file("hottest-*"), "");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("hottest", &tests);
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_loop_test(tests, the_hottest_keys_are_reloaded_after_each_clear, 0, 12);
    tcase_add_test(tests, they_are_reloaded_after_l2_s_files_are_replaced);
    tcase_add_test(tests, they_are_reloaded_after_the_broker_loses_its_history);
    tcase_add_test(tests, they_are_reloaded_after_restarts_that_lose_l2);
    tcase_add_test(tests, they_outlive_a_process_that_never_closed);
    tcase_add_test(tests, a_process_that_did_little_leaves_them_alone);
    tcase_add_loop_test(tests, a_damaged_file_is_logged_and_passed_over, 0, 4);
    tcase_add_loop_test(tests, a_drop_forgets_them, 0, 2);
    return suite;
}
