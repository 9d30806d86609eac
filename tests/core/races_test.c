/* Moments too short to hit by chance. Each test sets the shared state as a process that was killed
 * or overtaken at that moment would leave it. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "core/request.h"
#include "host/journal.h"
#include "l2/internal.h"
#include "tests/support/broker.h"
#include "tests/support/rig.h"

static struct host *host_of(const struct rig *rig)
{
    return &rig->handle->seat->host;
}

static tierce_status append_mark(void *arg, const tierce_value *current, tierce_reply *reply)
{
    (void)arg;
    char next[RIG_TEXT];
    snprintf(next, sizeof next, "%s|", current ? current->data : "");
    return tierce_reply_value(reply, next, strlen(next));
}

static tierce_status tally(struct rig *rig)
{
    return tierce_update(rig->cache, "tally", 5, append_mark, NULL, NULL);
}

START_TEST(a_tag_writer_killed_before_the_head_holds_nothing_up)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{'load_timeout': '200ms', 'sweep_interval': 'off'}");
    struct host *host = host_of(rig);
    uint64_t head = host_head(host);
    struct host_record record = {
        {HOST_RECORD_TAG, .cache = 1, .key_size = 1, .id = host_id(host, 1, "t", 1)}, "t"};
    pthread_mutex_lock(&rig->handle->follow_lock);
    ck_assert_uint_gt(host_append(host, &record), head);
    host->control->head = head;
    pthread_mutex_unlock(&rig->handle->follow_lock);

    rig_origin_set(rig, "price", "10", "t");
    ck_assert_str_eq(rig_get(rig, "price"), "10");
    ck_assert_str_eq(rig_get(rig, "price"), "10");
    ck_assert_int_eq(rig->value.tier, TIERCE_TIER_L1);
    assert_ok(tally(rig));
    rig_close(rig);
}
END_TEST

START_TEST(a_load_that_lands_just_after_a_miss_is_not_repeated)
{
    struct rig *rig = rig_open(RIG_L1, "{}");
    rig_origin_set(rig, "price", "10", NULL);
    struct core_glance missed = {base_now_ms(), .not_in_l1 = true};
    ck_assert_str_eq(rig_get(rig, "price"), "10");

    assert_ok(core_get(rig->cache, "price", strlen("price"), NULL, &rig->value, missed));
    ck_assert_str_eq(rig->value.data, "10");
    ck_assert_int_eq(rig->loads, 1);
    rig_close(rig);
}
END_TEST

START_TEST(an_update_fails_if_it_cannot_read_the_value)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{'sweep_interval': 'off'}");
    assert_ok(tally(rig));
    assert_ok(tally(rig));
    struct l2 *l2 = rig->handle->seat->l2;
    for (size_t i = 0; i < L2_READERS; i++)
        assert_eventually(!atomic_exchange(&l2->readers[i].busy, true));
    tierce_status status = tally(rig);
    for (size_t i = 0; i < L2_READERS; i++)
        l2->readers[i].busy = false;
    ck_assert_int_eq(status, TIERCE_UNAVAILABLE);
    ck_assert_str_eq(rig_peek(rig, "tally"), "||");
    rig_close(rig);
}
END_TEST

static void *get_price(void *rig)
{
    tierce_value value = {0};
    tierce_get(((struct rig *)rig)->cache, "price", 5, &value);
    tierce_value_free(&value);
    return NULL;
}

static tierce_status load_twelve(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)arg, (void)key, (void)key_size;
    return tierce_reply_value(reply, "12", 2);
}

START_TEST(without_a_control_file_no_get_waits_for_an_older_load)
{
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, before.rlim_max});
    struct rig *rig = rig_open(RIG_L1_L2, "{}"), *sibling = rig_open_sibling(rig);
    ck_assert(rig->handle->seat->stand_in);

    rig_origin_set(rig, "price", "10", NULL);
    rig->holding = true;
    pthread_t loader;
    ck_assert_int_eq(pthread_create(&loader, NULL, get_price, rig), 0);
    assert_eventually(rig->loads == 1);
    rig_invalidate(sibling, "price");
    tierce_get_options options = {load_twelve, .timeout_ms = 100};
    assert_ok(tierce_get_with(rig->cache, "price", 5, &options, &rig->value));
    ck_assert_str_eq(rig->value.data, "12");

    rig->holding = false;
    pthread_join(loader, NULL);
    rig_close(sibling);
    rig_close(rig);
    setrlimit(RLIMIT_FSIZE, &before);
}
END_TEST

static struct rig *open_on_bus(const char *directory, const struct test_broker *broker)
{
    return rig_open_document(
        "{'l2': {'path': '%s', 'max_size': '32MiB'}, 'bus': {'broker': '%s'}, 'caches': {'c': {}}}",
        directory, broker->endpoint);
}

START_TEST(the_outbox_of_retired_files_outlives_their_last_process)
{
    const char *directory = support_directory();
    struct test_broker broker;
    test_broker_init(&broker);
    pid_t child = fork();
    if (child == 0) {
        struct rig *rig = open_on_bus(directory, &broker);
        rig_invalidate(rig, "price");
        pthread_mutex_lock(&rig->handle->lock);
        host_retire(host_of(rig));
        _exit(0);
    }
    support_await_child(child);
    test_broker_restart(&broker);

    struct rig *other = open_on_bus(support_directory(), &broker);
    assert_ok(tierce_sync(other->handle, 20000));
    rig_origin_set(other, "price", "10", NULL);
    ck_assert_str_eq(rig_get(other, "price"), "10");
    struct rig *heir = open_on_bus(directory, &broker);
    assert_ok(tierce_sync(heir->handle, 20000));
    ck_assert_str_eq(rig_peek(other, "price"), "(not found)");
    rig_close(heir);
    rig_close(other);
    test_broker_stop(&broker);
}
END_TEST

START_TEST(a_gate_whose_stopped_holder_is_gone_costs_no_files)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}");
    struct host_control *control = host_of(rig)->control;
    struct base_gate *gate = _i ? &control->claims_gate : &control->journal_gate;
    gate->stuck_since_ms = base_real_ms() - 11000;
    assert_eventually(!gate->stuck_since_ms || control->retired);
    ck_assert(!control->retired);
    rig_close(rig);
}
END_TEST

START_TEST(damage_to_a_closed_control_file_hides_no_invalidation)
{
    const char *directory = support_directory();
    struct rig *rig = rig_open_document(
        "{'l2': {'path': '%s', 'max_size': '32MiB'}, 'caches': {'c': {'sweep_interval': 'off'}}}",
        directory);
    rig_origin_set(rig, "price", "10", "t");
    ck_assert_str_eq(rig_get(rig, "price"), "10");
    assert_ok(tierce_invalidate_tag(rig->cache, "t"));
    char config[sizeof rig->config], path[1024];
    snprintf(config, sizeof config, "%s", rig->config);
    rig_close(rig);

    snprintf(path, sizeof path, "%s/control", directory);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    off_t place = offsetof(struct host_control, caches[1].last_tag_mark);
    ck_assert_int_eq(pwrite(fd, &(uint64_t){0}, sizeof(uint64_t), place), sizeof(uint64_t));
    close(fd);

    rig = rig_open_document("%s", config);
    ck_assert_str_eq(rig_peek(rig, "price"), "(not found)");
    ck_assert_int_eq(rig->warnings, 1);
    rig_close(rig);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("races", &tests);
    tcase_add_test(tests, a_tag_writer_killed_before_the_head_holds_nothing_up);
    tcase_add_test(tests, a_load_that_lands_just_after_a_miss_is_not_repeated);
    tcase_add_test(tests, an_update_fails_if_it_cannot_read_the_value);
    tcase_add_test(tests, without_a_control_file_no_get_waits_for_an_older_load);
    tcase_add_test(tests, the_outbox_of_retired_files_outlives_their_last_process);
    tcase_add_loop_test(tests, a_gate_whose_stopped_holder_is_gone_costs_no_files, 0, 2);
    tcase_add_test(tests, damage_to_a_closed_control_file_hides_no_invalidation);
    return suite;
}
