/* tierce publish, watch, status and keygen, and the broker's own start and stop. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/event.h"
#include "tests/bus/rig.h"

static struct test_broker broker;

#define publish(input, ...)                                                                        \
    run_tierce_with_input(input, "publish", "--broker", broker.endpoint, "--timeout=20s",          \
                          __VA_ARGS__)

static void start(void)
{
    test_broker_start(&broker);
}

static void stop(void)
{
    test_broker_stop(&broker);
}

static const char *status(void)
{
    return assert_exit(run_tierce("status", "--broker", broker.endpoint, "--json"), 0)->out.data;
}

static void start_watching(struct command *watch, const char *const *argv)
{
    command_start(watch, NULL, argv);
    assert_logs(watch, "watching");
}

START_TEST(stream_saved_with_a_bom_crlf_and_blank_lines_is_the_same_stream)
{
    struct command watch;
    start_watching(&watch, TIERCE_ARGV("watch", "--broker", broker.endpoint, "--count=3", "a:*"));
    assert_exit(publish("\xEF\xBB\xBF{\"n\":1}\r\n\r\n  \n{\"n\":2}", "a:b", "-"), 0);
    assert_exit(publish(NULL, "other", "{}"), 0);
    test_broker_restart(&broker);
    assert_exit(publish(NULL, "a:c", "{\n\"n\":3}"), 0);
    ck_assert_int_eq(command_wait(&watch), 0);
    ck_assert_str_eq(watch.out.data, "1 a:b {\"n\":1}\n2 a:b {\"n\":2}\n4 a:c { \"n\":3}\n");
    command_free(&watch);
}
END_TEST

START_TEST(long_stream_stops_at_its_bad_line_and_names_it)
{
    struct base_buffer input = {0};
    for (int i = 0; i < 100000; i++)
        base_buffer_printf(&input, "{\"id\":%d}\n", i);
    base_buffer_printf(&input, "\n{%*s\n{}\n", _i ? BASE_MAX_EVENT_SIZE : 0, "");
    assert_contains(assert_exit(publish(input.data, "t", "-"), 2)->err.data, "line 100002");
    assert_contains(status(), "\"sequence\":100000,");
    base_buffer_free(&input);
}
END_TEST

START_TEST(slow_pipe_is_published_line_by_line)
{
    const char *pipe_path = command_file("pipe", "");
    ck_assert(unlink(pipe_path) == 0 && mkfifo(pipe_path, 0600) == 0);
    struct command publisher;
    command_start(&publisher, NULL,
                  (const char *[]){"sh", "-c", "exec \"$0\" publish --broker \"$1\" t - <\"$2\"",
                                   command_tierce, broker.endpoint, pipe_path, NULL});
    int fd = open(pipe_path, O_WRONLY | O_CLOEXEC);
    dprintf(fd, "{}\n{\"half\":");
    assert_eventually(strstr(status(), "\"sequence\":1,"));
    dprintf(fd, "1}\n");
    assert_eventually(strstr(status(), "\"sequence\":2,"));
    close(fd);
    ck_assert_int_eq(command_wait(&publisher), 0);
    command_free(&publisher);
}
END_TEST

START_TEST(wrong_input_exits_2_and_no_broker_exits_3)
{
    assert_contains(assert_exit(publish(NULL, "t", "{\"a\":"), 2)->err.data, "JSON");
    assert_contains(assert_exit(publish(NULL, "", "{}"), 2)->err.data, "topic");
    assert_exit(publish(NULL, "t"), 2);
    assert_exit(publish(NULL, "--broker=nowhere", "t", "{}"), 2);
    assert_contains(status(), "\"sequence\":0,");
    test_broker_stop(&broker);
    assert_contains(assert_exit(publish(NULL, "--timeout=50ms", "t", "{}"), 3)->err.data,
                    broker.endpoint);
    assert_contains(assert_exit(publish("{}\n", "--timeout=50ms", "t", "-"), 3)->err.data,
                    "line 1");
    assert_exit(run_tierce("status", "--broker", broker.endpoint, "--timeout=50ms"), 3);
    assert_exit(run_tierce("watch", "--broker", broker.endpoint, "--timeout=50ms"), 3);
}
END_TEST

START_TEST(wait_and_status_name_a_host_that_lags)
{
    struct rig_host host;
    rig_join(&host, broker.endpoint, "we\"b", 1, 3600000);
    assert_exit(publish(NULL, "t", "{}"), 0);
    assert_contains(status(), "{\"name\":\"we\\\"b\",\"id\":\"0000000000000001\",\"lag\":1,");
    assert_contains(run_tierce("status", "--broker", broker.endpoint)->out.data, "left of 3600s");
    assert_eventually(
        strstr(assert_exit(publish(NULL, "--wait", "--timeout=100ms", "t", "{}"), 3)->err.data,
               "by we\"b"));

    struct command publisher;
    command_start(
        &publisher, NULL,
        TIERCE_ARGV("publish", "--broker", broker.endpoint, "--wait", "--json", "t", "{}"));
    step_until(&host, command_read(&publisher)->out.size);
    ck_assert_int_eq(command_wait(&publisher), 0);
    assert_contains(status(), "\"lag\":0,");
    command_free(&publisher);
    rig_close(&host, true);
}
END_TEST

START_TEST(watch_shows_changes_on_request_and_keeps_their_bytes_as_text)
{
    struct command watch;
    start_watching(&watch, TIERCE_ARGV("watch", "--broker", broker.endpoint, "--json", "--changes",
                                       "--count=2"));
    struct rig_host host;
    rig_connect(&host, broker.endpoint, NULL, 1000);
    assert_ok(bus_send(host.bus, &(struct bus_message){BUS_KEY, 0, 1, "c", "a\n\"\xff", 1, 4}, 1,
                       20000, NULL));
    rig_publish(&host, 1, 0);
    ck_assert_int_eq(command_wait(&watch), 0);
    assert_contains(watch.out.data, "\"cache\":\"c\",\"subject\":\"a\\u000a\\\"\\u00ff\"}\n");
    assert_contains(watch.out.data,
                    "\"sequence\":2,\"kind\":\"event\",\"topic\":\"t\",\"event\":{}}");
    command_free(&watch);
    rig_close(&host, false);
}
END_TEST

static unsigned mode_of(const char *path)
{
    struct stat file;
    ck_assert_int_eq(stat(path, &file), 0);
    return file.st_mode & 0777;
}

START_TEST(curve_admits_the_listed_keys_alone)
{
    enum {
        BROKER,
        LISTED,
        STRANGER,
        KEYS
    };
    char secret[KEYS][128], public[KEYS][136];
    for (int i = 0; i < KEYS; i++) {
        snprintf(secret[i], sizeof secret[i], "%s/key", support_directory());
        snprintf(public[i], sizeof public[i], "%.127s.pub", secret[i]);
        assert_exit(run_tierce("keygen", secret[i]), 0);
    }
    ck_assert_uint_eq(mode_of(secret[BROKER]), 0600);
    assert_contains(assert_exit(run_tierce("keygen", secret[BROKER]), 2)->err.data, "exists");
    memcpy(broker.flags,
           (const char *[]){"--key-file", secret[BROKER], "--allow-file", public[LISTED]},
           4 * sizeof(char *));
    test_broker_restart(&broker);

    assert_exit(publish(NULL, "--timeout=100ms", "t", "{}"), 3);
    assert_eventually(
        strstr(assert_exit(publish(NULL, "--timeout=100ms", "--broker-key-file", public[BROKER],
                                   "--key-file", secret[STRANGER], "t", "{}"),
                           3)
                   ->err.data,
               "allow"));
    assert_contains(assert_exit(publish(NULL, "--json", "--broker-key-file", public[BROKER],
                                        "--key-file", secret[LISTED], "t", "{}"),
                                0)
                        ->out.data,
                    "\"sequence\":1,");
    assert_contains(command_read(&broker.command)->err.data, "not in --allow-file");
}
END_TEST

/* The address is refused before anything is bound; the data directory is taken, in case not. */
START_TEST(address_beyond_loopback_needs_authentication)
{
    const char *flags[] = {"--listen=tcp://0.0.0.0:1", "--pub-listen=tcp://*:1",
                           "--http=0.0.0.0:1"};
    assert_contains(
        assert_exit(run_tierce("broker", "--data", broker.data, flags[_i]), 2)->err.data,
        "--insecure");
}
END_TEST

START_TEST(second_broker_is_refused_the_data_and_the_ports)
{
    assert_contains(
        assert_exit(run_tierce("broker", "--data", broker.data, "--listen", broker.endpoint), 3)
            ->err.data,
        "another broker");
    char data[128];
    snprintf(data, sizeof data, "%s/new/data/", support_directory());
    assert_contains(
        assert_exit(run_tierce("broker", "--data", data, "--listen", broker.endpoint), 3)->err.data,
        broker.endpoint);
    ck_assert_uint_eq(mode_of(data), 0700);
    assert_exit(publish(NULL, "t", "{}"), 0);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("publish", &tests);
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, stream_saved_with_a_bom_crlf_and_blank_lines_is_the_same_stream);
    tcase_add_loop_test(tests, long_stream_stops_at_its_bad_line_and_names_it, 0, 2);
    tcase_add_test(tests, slow_pipe_is_published_line_by_line);
    tcase_add_test(tests, wrong_input_exits_2_and_no_broker_exits_3);
    tcase_add_test(tests, wait_and_status_name_a_host_that_lags);
    tcase_add_test(tests, watch_shows_changes_on_request_and_keeps_their_bytes_as_text);
    tcase_add_test(tests, curve_admits_the_listed_keys_alone);
    tcase_add_loop_test(tests, address_beyond_loopback_needs_authentication, 0, 3);
    tcase_add_test(tests, second_broker_is_refused_the_data_and_the_ports);
    return suite;
}
