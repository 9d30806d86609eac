/* Handles that are opened before fork(), and workers that come and go. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/broker.h"
#include "tests/support/worker.h"

enum {
    CHILDREN = 8
};

START_TEST(children_and_a_second_opening_all_see_invalidations)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}"), *twin = rig_open_sibling(rig);
    rig_origin_set(rig, "k", "old", NULL);
    ck_assert_str_eq(rig_get(rig, "k"), "old");
    ck_assert_str_eq(rig_get(twin, "k"), "old");
    struct worker *children[CHILDREN];
    for (int i = 0; i < CHILDREN; i++)
        children[i] = worker_start(rig);
    worker_stop(children[0]); /* closes without ever using it */
    worker_kill(children[1]);
    for (int i = 3; i < CHILDREN; i++) /* and child 2 makes its first call after the change */
        ck_assert_str_eq(worker_get(children[i], "k"), "old");
    ck_assert_int_eq(rig->loads, 1);

    rig_origin_set(rig, "k", "new", NULL);
    assert_done(children[3], task_invalidate, "k");
    ck_assert_str_eq(rig_peek(twin, "k"), "(not found)");
    ck_assert_str_eq(rig_get(rig, "k"), "new");
    rig_close(twin);
    rig_put(rig, "k", "newer");
    for (int i = 2; i < CHILDREN; i++) {
        ck_assert_str_eq(worker_get(children[i], "k"), "newer");
        worker_stop(children[i]);
    }
    rig_close(rig);
}
END_TEST

START_TEST(a_child_without_an_l2_is_a_host_of_its_own)
{
    struct test_broker broker;
    test_broker_start(&broker);
    struct rig *rig =
        rig_open_document("{'bus': {'broker': '%s'}, 'caches': {'c': {}}}", broker.endpoint);
    assert_ok(tierce_sync(rig->handle, 30000));
    rig_origin_set(rig, "k", "old", NULL);
    ck_assert_str_eq(rig_get(rig, "k"), "old");
    struct worker *child = worker_start(rig);
    assert_done(child, task_sync, "30000");
    ck_assert_str_eq(worker_get(child, "k"), "old");

    rig_origin_set(rig, "k", "new", NULL);
    rig_invalidate(rig, "k");
    assert_ok(tierce_sync(rig->handle, 30000));
    ck_assert_str_eq(worker_get(child, "k"), "new");
    worker_stop(child);
    rig_close(rig);
    test_broker_stop(&broker);
}
END_TEST

START_TEST(a_process_that_the_journal_has_lapped_serves_nothing_old)
{
    struct rig *rig = rig_open_document(
        "{'l2': {'path': '%s', 'max_size': '8MiB'}, 'caches': {'c': {}}}", support_directory());
    rig_put(rig, "k", "old");
    struct worker *unused = worker_start(rig), *stopped = worker_start(rig);
    ck_assert_str_eq(worker_get(stopped, "k"), "old");
    worker_pause(stopped);
    rig_invalidate(rig, "k");
    for (int other = 0; other < 100000; other++)
        tierce_invalidate(rig->cache, &other, sizeof other);
    worker_resume(stopped);

    struct worker *workers[] = {unused, stopped, worker_start(rig)};
    for (int i = 0; i < 3; i++) {
        ck_assert_str_eq(worker_peek(workers[i], "k"), "(not found)");
        worker_stop(workers[i]);
    }
    rig_close(rig);
}
END_TEST

static const char *task_read_for_ever(struct rig *rig, const char *argument)
{
    (void)argument;
    while (strcmp(rig_get(rig, "k"), "v") == 0)
        rig_get(rig, "absent");
    return "wrong";
}

static const char *task_write(struct rig *rig, const char *argument)
{
    for (int i = 0; i < 5; i++)
        task_put(rig, argument);
    return rig_peek(rig, "k");
}

START_TEST(workers_killed_in_turn_use_nothing_up)
{
    const char *directory = support_directory();
    struct rig *host =
        rig_plan("{'l2': {'path': '%s', 'max_size': '4MiB'}, 'caches': {'c': {}}}", directory);
    rig_origin_set(host, "k", "v", NULL);
    struct worker *survivor = worker_start(host);
    char path[128];
    snprintf(path, sizeof path, "%s/data.mdb", directory);
    struct stat before, after;
    ck_assert_int_eq(stat(path, &before), 0);
    for (int i = 0; i < 500; i++) {
        struct worker *worker = worker_start(host);
        int loads = host->loads;
        worker_ask(worker, task_read_for_ever, "");
        while (host->loads == loads && !worker_has_answered(worker))
            usleep(50);
        ck_assert(!worker_has_answered(worker));
        worker_kill(worker);
        ck_assert_str_eq(worker_do(survivor, task_write, "k=v"), "v");
    }
    struct worker *last = worker_start(host);
    ck_assert_str_eq(worker_get(last, "k"), "v");
    ck_assert_int_eq(last->tier, TIERCE_TIER_L2);
    ck_assert_int_eq(stat(path, &after), 0);
    ck_assert(after.st_ino == before.st_ino && after.st_size == before.st_size);
    worker_stop(last);
    worker_stop(survivor);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("fork", &tests);
    tcase_add_test(tests, children_and_a_second_opening_all_see_invalidations);
    tcase_add_test(tests, a_child_without_an_l2_is_a_host_of_its_own);
    tcase_add_test(tests, a_process_that_the_journal_has_lapped_serves_nothing_old);
    tcase_add_test(tests, workers_killed_in_turn_use_nothing_up);
    return suite;
}
