/* An L2 that is blocked, full, damaged, deleted or not ours costs hits and nothing else. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "core/seat.h"
#include "host/lock.h"
#include "l2/internal.h"
#include "tests/support/command.h"
#include "tests/support/worker.h"

static const char *directory;
static struct rig *host;

static void plan_host(void)
{
    directory = support_directory();
    host = rig_plan("{'l2': {'path': '%s', 'max_size': '8MiB'}, 'caches': {'c': {}}}", directory);
}

static const char *path_of(const char *name)
{
    static char path[128];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    return path;
}

static void fill(struct worker *worker, const char *key)
{
    rig_origin_set(host, key, "old", key);
    ck_assert_str_eq(worker_get(worker, key), "old");
    rig_origin_set(host, key, "new", key);
}

static bool l2_carries(struct worker *from, struct worker *to)
{
    worker_do(from, task_put, "probe=carried");
    return strcmp(worker_peek(to, "probe"), "carried") == 0;
}

static struct core_seat *seat_of(struct rig *rig)
{
    return rig->handle->seat;
}

/* ---- Stopped processes ---- */

static const char *task_hold_l2(struct rig *rig, const char *argument)
{
    (void)argument;
    bool inherited;
    while (l2_lock(seat_of(rig)->l2, &inherited) != TIERCE_OK)
        ;
    return "ok";
}

static const char *task_hold_journal(struct rig *rig, const char *argument)
{
    (void)argument;
    while (base_gate_enter(&seat_of(rig)->host.control->journal_gate, 100) == BASE_GATE_BLOCKED)
        ;
    return "ok";
}

/* Spares the test the ten seconds for which a holder is given the benefit of the doubt. */
static const char *task_age_blockage(struct rig *rig, const char *argument)
{
    (void)argument;
    struct core_seat *seat = seat_of(rig);
    struct base_gate *gates[] = {&seat->host.control->journal_gate,
                                 &((struct l2_shared *)seat->host.l2_shared)->gate};
    for (int i = 0; i < 2; i++)
        if (gates[i]->stuck_since_ms)
            gates[i]->stuck_since_ms -= 10000;
    return "ok";
}

START_TEST(a_stopped_writer_hides_no_change_and_is_left_behind)
{
    struct worker *blocker = worker_start(host), *writer = worker_start(host),
                  *reader = worker_start(host);
    const char *keys[] = {"by key", "by tag", "by put"};
    for (int i = 0; i < 3; i++)
        fill(reader, keys[i]);
    assert_done(blocker, _i % 2 ? task_hold_journal : task_hold_l2, "");
    worker_pause(blocker);

    assert_done(writer, task_invalidate, "by key");
    assert_done(writer, task_invalidate_tag, "by tag");
    worker_do(writer, task_put, "by put=new");
    for (int i = 0; i < 3; i++)
        ck_assert_str_eq(worker_get(reader, keys[i]), "new");
    ck_assert_uint_ge(worker_figure(writer, "l2_faults"), 1);
    ck_assert_int_ge(host->warnings, 1);
    ck_assert_int_le(host->warnings, 2); /* once in each process */

    if (_i / 2)
        worker_kill(blocker);
    else
        assert_done(writer, task_age_blockage, "");
    assert_eventually(l2_carries(writer, reader));
    ck_assert_str_eq(worker_get(reader, "by key"), "new");
    if (_i / 2 == 0)
        worker_kill(blocker);
    worker_stop(writer);
    worker_stop(reader);
}
END_TEST

static const char *task_pin(struct rig *rig, const char *argument)
{
    (void)argument;
    MDB_txn *txn;
    struct l2 *l2 = seat_of(rig)->l2;
    return mdb_txn_begin(l2->files->env, NULL, MDB_RDONLY, &txn) == 0 ? "ok" : "failed";
}

static const char *task_churn(struct rig *rig, const char *argument)
{
    (void)argument;
    char value[1000] = {0};
    for (int key = 0; key < 10000; key++)
        if (tierce_put(rig->cache, &key, sizeof key, value, sizeof value, NULL) != TIERCE_OK)
            return tierce_last_error();
    return "ok";
}

START_TEST(a_full_l2_with_a_stopped_reader_recovers_unaided)
{
    struct worker *pinner = worker_start(host), *writer = worker_start(host),
                  *reader = worker_start(host);
    assert_done(writer, task_churn, "");
    fill(reader, "k");
    assert_done(pinner, task_pin, "");
    worker_pause(pinner);
    assert_done(writer, task_churn, "");
    ck_assert_uint_ge(worker_figure(writer, "l2_faults"), 1);

    assert_done(writer, task_invalidate, "k");
    ck_assert_str_eq(worker_get(reader, "k"), "new");
    assert_eventually(l2_carries(writer, reader));
    assert_done(writer, task_put, "k=newer");
    worker_resume(pinner);
    ck_assert_str_eq(worker_get(pinner, "k"), "newer");
    worker_kill(pinner);
    worker_stop(writer);
    worker_stop(reader);
}
END_TEST

START_TEST(a_process_stopped_while_opening_is_left_behind)
{
    struct worker *worker = worker_start(host);
    fill(worker, "k");
    worker_stop(worker);
    int fd = open(path_of("control"), O_RDWR | O_CLOEXEC);
    ck_assert(host_lock(fd, HOST_LOCK_PRESENCE, F_WRLCK));
    worker = worker_start(host);
    struct worker *sibling = worker_start(host);
    ck_assert(l2_carries(worker, sibling));
    worker_stop(worker);
    worker_stop(sibling);
    close(fd);
}
END_TEST

/* ---- Files ---- */

START_TEST(deleted_files_are_noticed_within_a_second)
{
    const char *victims[] = {"", "control", "data.mdb", "lock.mdb"};
    support_freeze_clock();
    struct worker *sleeper = worker_start(host), *writer = worker_start(host);
    fill(sleeper, "k");
    worker_pause(sleeper);
    assert_exit(command_run(NULL, (const char *[]){"rm", "-rf", path_of(victims[_i]), NULL}), 0);
    struct worker *newcomer = worker_start(host);
    assert_done(newcomer, task_invalidate, "k");
    support_advance_ms(1000);
    worker_ask(sleeper, rig_get, "k");
    worker_resume(sleeper);
    ck_assert_str_eq(worker_answer(sleeper), "new");

    assert_eventually(host->warnings > 0 && l2_carries(writer, newcomer) &&
                      l2_carries(newcomer, sleeper));
    worker_stop(sleeper);
    worker_stop(writer);
    worker_stop(newcomer);
}
END_TEST

static void damage(const char *path, int how, unsigned *seed)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    struct stat file;
    ck_assert_int_eq(fstat(fd, &file), 0);
    if (how == 0)
        ck_assert_int_eq(ftruncate(fd, file.st_size / 2), 0);
    /* Every page that holds anything is hit with one chance in two. */
    static const char zeros[4096];
    char page[sizeof zeros];
    for (off_t at = 0; how && pread(fd, page, sizeof page, at) == sizeof page; at += sizeof page) {
        if (memcmp(page, zeros, sizeof page) == 0 || rand_r(seed) % 2)
            continue;
        for (size_t i = 0; i < sizeof page; i++)
            page[i] = (char)(how == 1 ? 0 : rand_r(seed));
        ck_assert_int_eq(pwrite(fd, page, sizeof page, at), sizeof page);
    }
    close(fd);
}

START_TEST(damage_at_rest_gives_no_wrong_value)
{
    unsigned seed = (unsigned)_i;
    struct worker *worker = worker_start(host);
    const char *keys[] = {"by key", "by tag"};
    for (int i = 0; i < 2; i++)
        fill(worker, keys[i]);
    assert_done(worker, task_invalidate, "by key");
    assert_done(worker, task_invalidate_tag, "by tag");
    (_i & 1 ? worker_kill : worker_stop)(worker);
    damage(path_of(_i & 2 ? "control" : "data.mdb"), _i / 4 % 3, &seed);

    for (int start = 0; start < 2; start++) {
        worker = worker_start(host);
        struct worker *sibling = worker_start(host);
        for (int i = 0; i < 2; i++)
            ck_assert_str_eq(worker_get(worker, keys[i]), "new");
        ck_assert(l2_carries(worker, sibling));
        ck_assert_int_le(host->warnings, 1);
        worker_stop(worker);
        worker_stop(sibling);
    }
    if (_i < 4)
        ck_assert_int_eq(host->warnings, 1);
}
END_TEST

START_TEST(l2_survives_killed_processes_but_not_a_reboot)
{
    struct worker *worker = worker_start(host);
    fill(worker, "k");
    worker_kill(worker);
    worker = worker_start(host);
    ck_assert_str_eq(worker_get(worker, "k"), "old");
    worker_stop(worker);

    struct host_identity identity;
    int fd = open(path_of("control"), O_RDWR | O_CLOEXEC);
    ck_assert_int_eq(pread(fd, &identity, sizeof identity, 0), sizeof identity);
    identity.boot++;
    identity.checksum = base_hash(&identity, offsetof(struct host_identity, checksum), 0);
    ck_assert_int_eq(pwrite(fd, &identity, sizeof identity, 0), sizeof identity);
    close(fd);
    worker = worker_start(host);
    ck_assert_str_eq(worker_get(worker, "k"), "new");
    ck_assert_int_eq(host->warnings, 1);
    ck_assert_int_eq(worker_figure(worker, "l2_faults"), 1);
    worker_stop(worker);
}
END_TEST

static bool resize(const char *size, unsigned long flags)
{
    return mount("tmpfs", directory, "tmpfs", flags, size) == 0;
}

START_TEST(a_small_file_system_is_bypassed_until_it_has_room)
{
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        !resize(_i ? "size=4m" : "size=64k", 0)) {
        puts("Skipped: a small file system needs the right to mount one.");
        return;
    }
    struct worker *writer = worker_start(host), *reader = worker_start(host);
    fill(reader, "k");
    assert_done(writer, task_invalidate, "k");
    ck_assert_str_eq(worker_get(reader, "k"), "new");
    ck_assert(!l2_carries(writer, reader));
    ck_assert_int_ge(host->warnings, 1);
    ck_assert_int_le(host->warnings, 2);

    ck_assert(resize("size=64m", MS_REMOUNT));
    assert_eventually(l2_carries(writer, reader));
    worker_stop(writer);
    worker_stop(reader);
}
END_TEST

/* ---- Strangers ---- */

START_TEST(a_process_with_another_bus_is_refused)
{
    struct worker *worker = worker_start(host);
    struct rig *other = rig_plan("{'l2': {'path': '%s'}, 'bus': {'broker': 'ipc://%s'}}", directory,
                                 path_of("none"));
    ck_assert_int_eq(tierce_open(other->config, &other->handle), TIERCE_INVALID);
    assert_contains(tierce_last_error(), "another bus.broker");
    worker_stop(worker);
}
END_TEST

START_TEST(a_process_in_another_pid_namespace_is_refused)
{
    if (command_run(NULL, (const char *[]){"unshare", "-pf", "true", NULL})->status != 0) {
        puts("Skipped: another PID namespace needs the right to make one.");
        return;
    }
    const char *get[] = {"unshare", "-pf",      command_tierce,
                         "get",     "--config", command_file("c.json", host->config),
                         "c",       "k",        NULL};
    struct worker *worker = worker_start(host);
    fill(worker, "k");
    assert_contains(assert_exit(command_run(NULL, get), 2)->err.data, "another PID namespace");
    worker_stop(worker);
    ck_assert_str_eq(assert_exit(command_run(NULL, get), 0)->out.data, "old");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("faults", &tests);
    tcase_add_checked_fixture(tests, plan_host, NULL);
    tcase_add_loop_test(tests, a_stopped_writer_hides_no_change_and_is_left_behind, 0, 4);
    tcase_add_test(tests, a_full_l2_with_a_stopped_reader_recovers_unaided);
    tcase_add_test(tests, a_process_stopped_while_opening_is_left_behind);
    tcase_add_loop_test(tests, deleted_files_are_noticed_within_a_second, 0, 4);
    tcase_add_loop_test(tests, damage_at_rest_gives_no_wrong_value, 0, 60);
    tcase_add_test(tests, l2_survives_killed_processes_but_not_a_reboot);
    tcase_add_loop_test(tests, a_small_file_system_is_bypassed_until_it_has_room, 0, 2);
    tcase_add_test(tests, a_process_with_another_bus_is_refused);
    tcase_add_test(tests, a_process_in_another_pid_namespace_is_refused);
    return suite;
}
