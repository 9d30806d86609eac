/* L2 among threads and processes, some of them killed or stopped. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "l2/internal.h"
#include "tests/l2/rig.h"

enum {
    KEYS = 200
};

/* Twenty at once, so that 500 such processes would use up the host's reader slots. */
static void stop_while_reading(struct rig *rig)
{
    for (int i = 0; i < 20; i++) {
        MDB_txn *txn;
        if (mdb_txn_begin(rig->l2->files->env, NULL, MDB_RDONLY, &txn))
            _exit(1);
    }
    raise(SIGSTOP);
}

static void stop_while_writing(struct rig *rig)
{
    struct l2_record record = rig_record(rig_id(1, 0), 99, 100);
    rig_lock(rig);
    require(l2_put(rig->l2, rig_id(1, 0), &record) == TIERCE_OK);
    raise(SIGSTOP);
}

static void write_second_version(struct rig *rig)
{
    rig_put(rig, rig_id(1, 0), 2, 100);
    rig_close(rig, false);
}

static void write_for_ever(struct rig *rig)
{
    raise(SIGSTOP);
    for (uint64_t version = 1;; version++) {
        uint64_t id = rig_id(1, rig_random(KEYS));
        rig_store(rig, id, rig_record(id, version, rig_random_size(200 * KIB)));
    }
}

START_TEST(killed_readers_use_up_neither_slots_nor_pages)
{
    struct rig rig = rig_create(256 * KIB);
    for (uint64_t i = 1; i <= 500; i++) {
        rig_kill(rig_child(&rig, stop_while_reading));
        for (int j = 0; j < (i % 50 ? 1 : 100); j++)
            rig_put(&rig, rig_id(1, i % 10), i, 100);
    }
    ck_assert_uint_eq(rig_count(&rig, 1, 0, 10), 10);
    assert_ok(l2_check(rig.l2));
    rig_close(&rig, false);
}
END_TEST

START_TEST(stopped_reader_fails_writes_until_it_goes_and_is_reported)
{
    struct rig rig = rig_create(MIB);
    uint64_t id = rig_id(1, 0);
    pid_t child = rig_child(&rig, stop_while_reading);
    uint64_t version = 1;
    while (rig_store(&rig, id, rig_record(id, version, 100)) == TIERCE_OK)
        require(version++ < 1000);
    ck_assert_uint_eq(rig_version(&rig, id), version - 1);
    rig.l2->shared->pinned_since_ms -= 2000;
    ck_assert_int_eq(l2_check(rig.l2), TIERCE_UNAVAILABLE);
    assert_contains(tierce_last_error(), "stopped reader");

    rig_kill(child);
    assert_ok(l2_check(rig.l2));
    rig_put(&rig, id, version, 100);
    rig_close(&rig, false);
}
END_TEST

START_TEST(stopped_writer_blocks_only_writes_and_its_death_is_told_once)
{
    struct rig rig = rig_create(MIB);
    rig_put(&rig, rig_id(1, 0), 1, 100);
    pid_t child = rig_child(&rig, stop_while_writing);
    bool inherited;
    ck_assert_int_eq(l2_lock(rig.l2, &inherited), TIERCE_UNAVAILABLE);
    ck_assert_uint_eq(rig_version(&rig, rig_id(1, 0)), 1);
    assert_ok(l2_check(rig.l2));
    rig.l2->shared->gate.stuck_since_ms -= 10000;
    ck_assert_int_eq(l2_check(rig.l2), TIERCE_UNAVAILABLE);

    rig_kill(child);
    if (_i)
        assert_ok(l2_check(rig.l2));
    for (int turn = 0; turn < 2; turn++) {
        assert_ok(l2_lock(rig.l2, &inherited));
        ck_assert(inherited == (turn == 0));
        rig_commit(&rig);
    }
    ck_assert_uint_eq(rig_version(&rig, rig_id(1, 0)), 1);
    rig_close(&rig, false);
}
END_TEST

START_TEST(writers_killed_at_random_leave_a_file_that_resumes)
{
    struct rig rig = rig_create(MIB);
    for (int round = 0; round < 100; round++) {
        pid_t child = rig_child(&rig, write_for_ever);
        uint64_t committed = rig.l2->shared->committed;
        kill(child, SIGCONT);
        assert_eventually(rig.l2->shared->committed > committed);
        rig_count(&rig, 1, 0, rig_random(KEYS));
        rig_kill(child);
        if (round % 2)
            rig_put(&rig, rig_id(2, 0), 1, 100);
        rig_close(&rig, false);
        assert_ok(rig_open(&rig, L2_RESUME));
        rig_count(&rig, 1, 0, KEYS);
        ck_assert_uint_eq(rig_stats(&rig).damaged_records, 0);
    }
    rig_close(&rig, false);
}
END_TEST

START_TEST(forked_child_and_second_opening_share_the_records)
{
    struct rig rig = rig_create(MIB);
    struct rig again = rig;
    assert_ok(rig_open(&again, L2_JOIN));
    ck_assert_ptr_eq(again.l2->files, rig.l2->files);
    rig_put(&rig, rig_id(1, 0), 1, 100);
    ck_assert_uint_eq(rig_version(&again, rig_id(1, 0)), 1);
    rig_close(&rig, false);
    rig_child(&again, write_second_version);
    ck_assert_uint_eq(rig_version(&again, rig_id(1, 0)), 2);
    rig_close(&again, false);
}
END_TEST

START_TEST(new_files_leave_holders_of_the_old_ones_apart)
{
    struct rig old = rig_create(MIB);
    rig_put(&old, rig_id(1, 0), 1, 100);
    struct rig new = rig_create(MIB);
    rig_close(&new, false);
    new.directory = old.directory;
    assert_ok(rig_open(&new, L2_CREATE));

    rig_put(&old, rig_id(1, 1), 1, 100);
    ck_assert_uint_eq(rig_count(&old, 1, 0, 2), 2);
    ck_assert_uint_eq(rig_count(&new, 1, 0, 2), 0);
    ck_assert_int_eq(l2_check(old.l2), TIERCE_UNAVAILABLE);
    rig_close(&old, false);
    ck_assert_int_eq(rig_open(&old, L2_JOIN), TIERCE_UNAVAILABLE);
    assert_ok(l2_check(new.l2));
    rig_close(&new, false);
}
END_TEST

START_TEST(deleted_file_is_reported_and_not_made_again_by_joining)
{
    struct rig rig = rig_create(MIB);
    struct rig late = rig;
    const char *path = _i ? rig.data_path : rig.lock_path;
    ck_assert_int_eq(unlink(path), 0);
    ck_assert_int_eq(l2_check(rig.l2), TIERCE_UNAVAILABLE);
    ck_assert_int_eq(rig_open(&late, L2_JOIN), TIERCE_UNAVAILABLE);
    ck_assert_int_ne(access(path, F_OK), 0);
    rig_close(&rig, false);
}
END_TEST

START_TEST(space_is_reserved_at_once_or_nothing_is_left_behind)
{
    struct rig rig = rig_create(4 * MIB);
    struct stat file;
    ck_assert_int_eq(stat(rig.data_path, &file), 0);
    ck_assert_uint_eq(file.st_mode & 0777, 0600);
    ck_assert_int_ge(file.st_blocks * 512, 4 * MIB);
    rig_close(&rig, false);

    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){2 * MIB, 2 * MIB}), 0);
    ck_assert_int_eq(rig_open(&rig, L2_CREATE), TIERCE_UNAVAILABLE);
    assert_contains(tierce_last_error(), "l2.max_size");
    ck_assert(access(rig.data_path, F_OK) && access(rig.lock_path, F_OK));
}
END_TEST

static void *work_until_shut(void *arg)
{
    const struct rig *rig = arg;
    struct base_buffer head = {0};
    struct base_buffer value = {0};
    for (uint64_t i = 1; !rig->l2->shut; i++) {
        uint64_t id = rig_id(1, rig_random(KEYS));
        struct l2_record record;
        if (i % 8 == 0)
            rig_store(rig, id, rig_record(id, i, rig_random_size(60 * KIB)));
        else if (l2_get(rig->l2, id, &record, &head, &value) == TIERCE_OK)
            require(!memcmp(record.data, rig_record(id, record.terms.position, record.size).data,
                            record.size));
        l2_touch(rig->l2, id);
    }
    base_buffer_free(&head);
    base_buffer_free(&value);
    rig_end_thread();
    return NULL;
}

START_TEST(threads_read_whole_values_until_it_is_shut_under_them)
{
    struct rig rig = rig_create(MIB);
    pthread_t threads[4];
    for (size_t i = 0; i < BASE_COUNT(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work_until_shut, &rig), 0);
    assert_eventually(rig_stats(&rig).evictions > 1000);
    l2_shut(rig.l2, true);
    for (size_t i = 0; i < BASE_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    bool inherited;
    ck_assert_int_eq(l2_lock(rig.l2, &inherited), TIERCE_UNAVAILABLE);
    ck_assert_uint_eq(rig_stats(&rig).damaged_records, 0);
    l2_free(rig.l2);
}
END_TEST

static void *write_while_cancelled(void *arg)
{
    const struct rig *rig = arg;
    struct l2_record record = {.terms = {.expires_ms = BASE_NEVER}};
    rig_lock(rig);
    pthread_cancel(pthread_self());
    l2_put(rig->l2, rig_id(1, 0), &record);
    pthread_testcancel();
    rig_commit(rig);
    return NULL;
}

START_TEST(cancelled_thread_finishes_its_transaction)
{
    struct rig rig = rig_create(MIB);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, write_while_cancelled, &rig), 0);
    pthread_join(thread, NULL);
    ck_assert_uint_eq(rig_stats(&rig).entries, 1);
    rig_close(&rig, false);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("l2 processes", &tests);
    tcase_add_test(tests, killed_readers_use_up_neither_slots_nor_pages);
    tcase_add_test(tests, stopped_reader_fails_writes_until_it_goes_and_is_reported);
    tcase_add_loop_test(tests, stopped_writer_blocks_only_writes_and_its_death_is_told_once, 0, 2);
    tcase_add_test(tests, writers_killed_at_random_leave_a_file_that_resumes);
    tcase_add_test(tests, forked_child_and_second_opening_share_the_records);
    tcase_add_test(tests, new_files_leave_holders_of_the_old_ones_apart);
    tcase_add_loop_test(tests, deleted_file_is_reported_and_not_made_again_by_joining, 0, 2);
    tcase_add_test(tests, space_is_reserved_at_once_or_nothing_is_left_behind);
    tcase_add_test(tests, threads_read_whole_values_until_it_is_shut_under_them);
    tcase_add_test(tests, cancelled_thread_finishes_its_transaction);
    return suite;
}
