/* The broker's log: what it keeps, and when it must forget. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/util.h"
#include "bus/broker/log.h"
#include "tests/support/command.h"

static struct broker_log history;
static const char *directory, *discarded;

static void open_log(void)
{
    directory = directory ? directory : support_directory();
    assert_ok(broker_log_open(&history, directory, BROKER_MIN_LOG_BYTES, &discarded));
}

/* Leaves the files as a killed broker does. */
static void abandon_log(void)
{
    history.failing = true;
    broker_log_close(&history);
}

/* Each message's host is its sequence. */
static tierce_status append(uint64_t count, size_t size)
{
    static char body[BASE_MAX_EVENT_SIZE];
    memset(body, 'x', size);
    struct base_buffer batch = {0};
    for (uint64_t i = 1; i <= count; i++)
        bus_wire_pack(&batch,
                      &(struct bus_message){BUS_KEY, 0, history.newest + i, "c", body, 1, size});
    tierce_status status = broker_log_append(&history, &batch, count);
    base_buffer_free(&batch);
    return status;
}

static bool replays_from(uint64_t sequence)
{
    struct base_buffer messages = {0};
    uint64_t reached = sequence;
    bool found = broker_log_read(&history, &reached, SIZE_MAX, &messages) == TIERCE_OK;
    const char *at = messages.data;
    for (struct bus_message message; found && sequence < history.newest;)
        ck_assert(bus_wire_unpack(&at, messages.data + messages.size, &message) &&
                  message.host == ++sequence);
    base_buffer_free(&messages);
    return found;
}

static off_t file_size(void)
{
    struct stat file;
    ck_assert_int_eq(stat(history.seal.log_path, &file), 0);
    return file.st_size;
}

/* Changes the file as a failing disk would, which leaves no mark in its change time. */
static void rot(off_t at, const void *data, size_t size)
{
    int fd = open(history.seal.log_path, O_WRONLY | O_CLOEXEC);
    ck_assert_int_eq(pwrite(fd, data, size, at), size);
    close(fd);
    history.seal.file->written_until_ns = UINT64_MAX;
}

START_TEST(history_outlasts_a_kill_and_a_restart)
{
    open_log();
    ck_assert_ptr_nonnull(discarded);
    assert_ok(append(3, 10));
    struct bus_position first = broker_log_end(&history);
    assert_ok(broker_log_put_lease(&history, &(struct broker_lease){5, 6, 7, "web"}));
    abandon_log();
    open_log();
    assert_ok(append(4, 10));
    broker_log_close(&history);
    open_log();

    ck_assert_ptr_null(discarded);
    ck_assert(history.newest == 7 && history.history.epoch != first.epoch);
    for (uint64_t sequence = 0; sequence <= 7; sequence++)
        ck_assert(replays_from(sequence));
    ck_assert(broker_log_knows(&history, first));
    ck_assert(!broker_log_knows(&history, (struct bus_position){first.epoch, 4}));
    ck_assert(!broker_log_knows(&history, (struct bus_position){0, 0}));
    struct broker_lease lease = {0};
    ck_assert(broker_log_next_lease(&history, &lease) && strcmp(lease.name, "web") == 0);
    ck_assert(!broker_log_next_lease(&history, &lease));
    broker_log_close(&history);
}
END_TEST

START_TEST(history_outlasts_a_reboot_only_after_a_clean_stop)
{
    bool clean = _i;
    open_log();
    assert_ok(append(3, 10));
    history.seal.file->boot++;
    clean ? broker_log_close(&history) : abandon_log();
    open_log();
    ck_assert_uint_eq(history.newest, clean ? 3 : 0);
    broker_log_close(&history);
}
END_TEST

static const char *const restorations[] = {
    "cp -a \"$1\"/. \"$2\"",          "cp \"$1\"/* \"$2\"", "cp \"$1\"/log.mdb \"$2\"",
    "rm -r \"$2\"; mv \"$1\" \"$2\"", "rm \"$2\"/log.seal", "truncate -s 8192 \"$2\"/log.mdb"};

START_TEST(restored_or_changed_files_end_the_history)
{
    const char *backup = support_directory();
    open_log();
    assert_ok(append(3, 10));
    struct bus_position backed_up = broker_log_end(&history);
    /* A file's times are only as fine as the kernel's tick. */
    uint64_t later_ms = base_real_ms() + 2 * BASE_CLOCK_LAG_MS;
    assert_eventually(base_real_ms() > later_ms);
    assert_exit(command_run(NULL, (const char *[]){"sh", "-c", "cp -a \"$2\"/. \"$1\"", "sh",
                                                   backup, directory, NULL}),
                0);
    assert_ok(append(1, 10));
    _i % 2 ? broker_log_close(&history) : abandon_log();
    later_ms = base_real_ms() + 2 * BASE_CLOCK_LAG_MS;
    assert_eventually(base_real_ms() > later_ms);
    assert_exit(command_run(NULL, (const char *[]){"sh", "-c", restorations[_i / 2], "sh", backup,
                                                   directory, NULL}),
                0);
    open_log();
    ck_assert_ptr_nonnull(discarded);
    ck_assert(!broker_log_knows(&history, backed_up));
    broker_log_close(&history);
}
END_TEST

START_TEST(silent_damage_is_never_replayed_and_never_a_crash)
{
    open_log();
    for (uint64_t round = 0; round < 150; round++) {
        while (history.newest < 200)
            assert_ok(append(2, history.newest % 10 ? 40 : 3000));
        uint64_t noise[512];
        for (uint64_t i = 0; i < 512; i++)
            noise[i] = round % 3 == 2 ? 0 : base_hash(&i, sizeof i, round);
        uint64_t at = base_hash("", 0, round) % (uint64_t)file_size();
        if (round % 3)
            rot((off_t)(at / sizeof noise * sizeof noise), noise, sizeof noise);
        else
            rot((off_t)at, noise, 16);
        abandon_log();
        open_log();
        ck_assert_uint_eq(history.newest, discarded ? 0 : 200);
        if (!discarded && !replays_from(0))
            broker_seal_void(&history.seal);
    }
    broker_log_close(&history);
}
END_TEST

START_TEST(log_stays_within_its_size_and_keeps_the_newest)
{
    open_log();
    for (uint64_t i = 0; i < 1500; i++) {
        uint64_t random = base_hash(&i, sizeof i, 0);
        assert_ok(append(1, random % 40 ? random % 20000 : BASE_MAX_EVENT_SIZE));
    }
    ck_assert_int_le(file_size(), BROKER_MIN_LOG_BYTES);
    ck_assert_uint_gt(history.used_bytes, BROKER_MIN_LOG_BYTES / 4);
    ck_assert(history.trimmed > 0 && !replays_from(history.trimmed - 1));
    ck_assert(replays_from(history.trimmed));
    broker_log_close(&history);
}
END_TEST

START_TEST(full_disk_trims_the_log_or_fails_the_write_and_then_mends)
{
    signal(SIGXFSZ, SIG_IGN);
    open_log();
    struct rlimit unlimited;
    getrlimit(RLIMIT_FSIZE, &unlimited);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){768 << 10, unlimited.rlim_max});
    for (int i = 0; i < 1000; i++)
        assert_ok(append(1, 5000));
    ck_assert(history.trimmed > 0 && replays_from(history.trimmed));

    ck_assert_int_eq(append(1, BASE_MAX_EVENT_SIZE), TIERCE_UNAVAILABLE);
    assert_contains(tierce_last_error(), "disk full");
    ck_assert_uint_eq(history.newest, 1000);
    setrlimit(RLIMIT_FSIZE, &unlimited);
    assert_ok(append(1, BASE_MAX_EVENT_SIZE));
    abandon_log();
    open_log();
    ck_assert(!discarded && replays_from(1000));
    broker_log_close(&history);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("log", &tests);
    tcase_add_test(tests, history_outlasts_a_kill_and_a_restart);
    tcase_add_loop_test(tests, history_outlasts_a_reboot_only_after_a_clean_stop, 0, 2);
    tcase_add_loop_test(tests, restored_or_changed_files_end_the_history, 0,
                        2 * BASE_COUNT(restorations));
    tcase_add_test(tests, silent_damage_is_never_replayed_and_never_a_crash);
    tcase_add_test(tests, log_stays_within_its_size_and_keeps_the_newest);
    tcase_add_test(tests, full_disk_trims_the_log_or_fails_the_write_and_then_mends);
    return suite;
}
