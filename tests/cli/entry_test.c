/* tierce get, put and invalidate. Each call is a process of its own, so they meet only in L2. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "cli/cli.h"
#include "tests/support/broker.h"

static const char *config;
static struct test_broker broker;

#define get(...) run_tierce("get", "--config", config, "c", __VA_ARGS__)
#define put(...) run_tierce("put", "--config", config, "c", __VA_ARGS__)
#define invalidate(...) run_tierce("invalidate", "--config", config, "c", __VA_ARGS__)
#define assert_prints(command, text)                                                               \
    ck_assert_str_eq(assert_exit(command, CLI_DONE)->out.data, text)

/* A new host's configuration, with a bus unless `bus` is NULL. */
static const char *new_host(const char *bus)
{
    struct base_buffer text = {0};
    base_buffer_printf(&text,
                       "{\"l2\": {\"path\": \"%s/l2\", \"max_size\": \"8MiB\"}, \"caches\": "
                       "{\"c\": {}, \"own\": {\"scope\": \"host\", \"l2\": false}}",
                       support_directory());
    if (bus)
        base_buffer_printf(&text, ", \"bus\": {\"broker\": \"%s\", %s}", broker.endpoint, bus);
    base_buffer_printf(&text, "}");
    const char *path = command_file("host.json", text.data);
    base_buffer_free(&text);
    return path;
}

static void start_alone(void)
{
    config = new_host(NULL);
}

START_TEST(a_value_is_put_read_and_invalidated)
{
    ck_assert_str_eq(assert_exit(get("k"), CLI_NOT_FOUND)->out.data, "");
    assert_prints(put("k", "one"), "");
    assert_prints(get("k"), "one");
    assert_prints(put("k", ""), "");
    assert_prints(get("k"), "");
    assert_prints(invalidate("k"), "");
    assert_exit(get("k"), CLI_NOT_FOUND);
    assert_exit(invalidate("k"), CLI_DONE);
}
END_TEST

START_TEST(a_command_is_the_origin_once_and_no_shell_reads_it)
{
    assert_prints(get("k", "--", "echo", "$HOME;", "--help"), "$HOME; --help\n");
    assert_prints(get("k", "--", "false"), "$HOME; --help\n");
}
END_TEST

START_TEST(any_bytes_come_back_exactly)
{
    assert_exit(get("k", "--", "printf", "a\\000\\377\\r\\n"), CLI_DONE);
    const struct command *result = assert_exit(get("k"), CLI_DONE);
    ck_assert_uint_eq(result->out.size, 5);
    ck_assert_mem_eq(result->out.data, "a\0\377\r\n", 5);

    static char large[300000];
    memset(large, '\n', sizeof large - 1);
    assert_exit(run_tierce_with_input(large, "put", "--config", config, "--from", "-", "c", "k"),
                CLI_DONE);
    ck_assert(strcmp(assert_exit(get("k"), CLI_DONE)->out.data, large) == 0);
}
END_TEST

static const struct {
    const char *command[3], *reason;
} failures[] = {
    {{"sh", "-c", "echo half; exit 1"}, "sh exited with status 1"},
    {{"sh", "-c", "echo half; kill -9 $$"}, "sh was ended by signal 9"},
    {{"/no/such/program"}, "cannot run /no/such/program"},
    {{"cat", "/dev/zero"}, "more than a value's limit"},
};

START_TEST(a_failing_command_caches_and_prints_nothing)
{
    const char *const *command = failures[_i].command;
    const struct command *result = get("k", "--", command[0], command[1], command[2]);
    assert_contains(assert_exit(result, CLI_UNAVAILABLE)->err.data, failures[_i].reason);
    ck_assert_str_eq(result->out.data, "");
    assert_exit(get("k"), CLI_NOT_FOUND);
}
END_TEST

START_TEST(a_tag_removes_its_entries_and_all_removes_the_rest)
{
    assert_exit(put("put", "1", "--tag", "other", "--tag", "red"), CLI_DONE);
    assert_exit(get("loaded", "--tag=red", "--", "echo"), CLI_DONE);
    assert_exit(put("plain", "3"), CLI_DONE);
    assert_exit(invalidate("--tag", "red"), CLI_DONE);
    assert_exit(get("put"), CLI_NOT_FOUND);
    assert_exit(get("loaded"), CLI_NOT_FOUND);
    assert_prints(get("plain"), "3");
    assert_exit(invalidate("--all"), CLI_DONE);
    assert_exit(get("plain"), CLI_NOT_FOUND);
}
END_TEST

START_TEST(a_ttl_ends_an_entry)
{
    assert_exit(put("long", "1", "--ttl", "1h"), CLI_DONE);
    assert_exit(put("put", "2", "--ttl", "1ms"), CLI_DONE);
    assert_exit(get("loaded", "--ttl", "1ms", "--", "echo"), CLI_DONE);
    assert_eventually(get("put")->status == CLI_NOT_FOUND);
    assert_eventually(get("loaded")->status == CLI_NOT_FOUND);
    assert_prints(get("long"), "1");
}
END_TEST

START_TEST(keys_and_values_may_look_like_options)
{
    assert_exit(put("-5", "-h"), CLI_DONE);
    assert_prints(get("-5"), "-h");
    assert_exit(put("--", "--all", "--help"), CLI_DONE);
    assert_prints(get("--", "--all", "--", "false"), "--help");
}
END_TEST

START_TEST(wrong_usage_changes_nothing)
{
    assert_exit(put("k", "kept"), CLI_DONE);
    assert_exit(invalidate(NULL), CLI_USAGE);
    assert_exit(invalidate("k", "--all"), CLI_USAGE);
    assert_exit(invalidate("k", "j"), CLI_USAGE);
    assert_exit(put("k"), CLI_USAGE);
    assert_exit(put("k", "two", "words"), CLI_USAGE);
    assert_exit(put("k", "--from", "/no/such/file"), CLI_USAGE);
    assert_contains(assert_exit(put("k", "v", "--ttl", "5"), CLI_USAGE)->err.data, "has no unit");
    assert_exit(get("k", "--"), CLI_USAGE);
    assert_exit(get("--", "echo", "forgot the key"), CLI_USAGE);
    assert_exit(run_tierce("get", "c", "k"), CLI_USAGE);
    assert_exit(run_tierce("get", "--config", "/no/such/file", "c", "k"), CLI_USAGE);
    assert_contains(
        assert_exit(run_tierce("get", "--config", config, "d", "k"), CLI_USAGE)->err.data,
        "host.json: there is no cache \"d\"");
    static char long_key[TIERCE_MAX_KEY_SIZE + 2];
    memset(long_key, 'k', sizeof long_key - 1);
    assert_exit(put(long_key, "v"), CLI_USAGE);
    assert_prints(get("k"), "kept");
}
END_TEST

START_TEST(a_change_holds_on_another_host_when_the_command_exits)
{
    test_broker_start(&broker);
    const char *patient = "\"max_staleness\": \"1m\", \"timeout\": \"20s\"";
    config = new_host(patient);
    tierce *other = NULL;
    assert_ok(tierce_open_file(new_host(patient), NULL, &other));
    tierce_cache *cache = tierce_cache_named(other, "c");
    tierce_value value = {0};
    for (int round = 0; round < 3; round++) {
        assert_ok(tierce_put(cache, "k", 1, "old", 3, NULL));
        assert_ok(tierce_sync(other, 20000));
        assert_ok(tierce_get(cache, "k", 1, &value));
        assert_exit(round == 0 ? put("k", "new") : invalidate(round == 1 ? "k" : "--all"),
                    CLI_DONE);
        ck_assert_int_eq(tierce_get(cache, "k", 1, &value), TIERCE_NOT_FOUND);
    }
    tierce_value_free(&value);
    tierce_close(other);
    test_broker_stop(&broker);
}
END_TEST

START_TEST(a_host_that_does_not_confirm_makes_the_command_fail)
{
    test_broker_start(&broker);
    const char *stopped_config = new_host("\"max_staleness\": \"1m\", \"timeout\": \"20s\"");
    pid_t stopped = fork();
    if (stopped == 0) {
        tierce *t = NULL;
        if (tierce_open_file(stopped_config, NULL, &t) == TIERCE_OK &&
            tierce_sync(t, 20000) == TIERCE_OK)
            raise(SIGSTOP);
        _exit(1);
    }
    int status = 0;
    ck_assert(waitpid(stopped, &status, WUNTRACED) == stopped && WIFSTOPPED(status));
    config = new_host("\"max_staleness\": \"50ms\", \"timeout\": \"300ms\"");
    assert_contains(assert_exit(invalidate("k"), CLI_UNAVAILABLE)->err.data, "is not confirmed");
    ck_assert(kill(stopped, SIGKILL) == 0 && waitpid(stopped, NULL, 0) == stopped);
    test_broker_stop(&broker);
}
END_TEST

START_TEST(without_the_broker_a_change_is_made_but_not_confirmed)
{
    test_broker_init(&broker);
    config = new_host("\"max_staleness\": \"50ms\", \"timeout\": \"50ms\"");
    assert_contains(assert_exit(invalidate("k"), CLI_UNAVAILABLE)->err.data, "holds on this host");
    assert_exit(put("k", "v"), CLI_UNAVAILABLE);
    const struct command *result = run_tierce("put", "--config", config, "own", "k", "v");
    assert_contains(assert_exit(result, CLI_DONE)->err.data, "the value ends with this command");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("entry", &tests);
    tcase_add_checked_fixture(tests, start_alone, NULL);
    tcase_add_test(tests, a_value_is_put_read_and_invalidated);
    tcase_add_test(tests, a_command_is_the_origin_once_and_no_shell_reads_it);
    tcase_add_test(tests, any_bytes_come_back_exactly);
    tcase_add_loop_test(tests, a_failing_command_caches_and_prints_nothing, 0,
                        BASE_COUNT(failures));
    tcase_add_test(tests, a_tag_removes_its_entries_and_all_removes_the_rest);
    tcase_add_test(tests, a_ttl_ends_an_entry);
    tcase_add_test(tests, keys_and_values_may_look_like_options);
    tcase_add_test(tests, wrong_usage_changes_nothing);
    tcase_add_test(tests, a_change_holds_on_another_host_when_the_command_exits);
    tcase_add_test(tests, a_host_that_does_not_confirm_makes_the_command_fail);
    tcase_add_test(tests, without_the_broker_a_change_is_made_but_not_confirmed);
    return suite;
}
