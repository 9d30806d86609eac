/* The bridge, between a real PostgreSQL and a real broker. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/postgres/rig.h"

#define WRITE "INSERT INTO tierce.outbox (topic, event) "
#define WRITE_ONE(n) WRITE "VALUES ('t', '{\"n\":" #n "}');"
#define EVENT(n) "t {\"n\":" #n "}\n"

/* A bridge has rows locked, and is not talking to the database. */
#define ROWS_IN_HAND                                                                               \
    "EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'tierce bridge' "               \
    "AND state = 'idle in transaction' AND backend_xid IS NOT NULL)"

/* A bridge has taken its last look, and only a NOTIFY or its --poll will wake it. */
#define ASLEEP                                                                                     \
    "EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' "  \
    "AND mode = 'ExclusiveLock' AND state = 'idle' AND query LIKE '%COMMIT')"

static struct command bridge, other;

static void make_outbox(void)
{
    assert_exit(pg_set_up(NULL), 0);
}

/* Leaves `bridge` waiting for a paused broker to acknowledge the event 1. */
static void stall_mid_batch(const char *timeout)
{
    make_outbox();
    pg_start_bridge(&bridge, "--timeout", timeout);
    assert_logs(&bridge, "ready");
    test_broker_pause(&rig.broker);
    pg_sql(WRITE_ONE(1));
    assert_eventually(pg_true(ROWS_IN_HAND));
}

static void kill_bridge(void)
{
    kill(bridge.pid, SIGKILL);
    command_wait(&bridge);
    command_free(&bridge);
}

START_TEST(a_commit_wakes_it_in_whatever_order_ids_commit)
{
    make_outbox();
    pg_start_bridge(&bridge, "--poll=1d");
    assert_eventually(pg_true(ASLEEP));
    PGconn *slow = PQconnectdb("");
    pg_sql_on(slow, "BEGIN;" WRITE_ONE(1));
    pg_sql("BEGIN;" WRITE_ONE(2) "ROLLBACK;" WRITE_ONE(3));
    ck_assert_str_eq(pg_events(), EVENT(3));
    assert_eventually(pg_true(ASLEEP));
    pg_sql_on(slow, "COMMIT");
    ck_assert_str_eq(pg_events(), EVENT(1));
    PQfinish(slow);
    pg_terminate(&bridge);
}
END_TEST

START_TEST(a_writer_that_finds_no_bridge_asleep_keeps_it_awake_and_sends_no_notify)
{
    make_outbox();
    PGconn *slow = PQconnectdb("");
    pg_sql_on(slow, "BEGIN;" WRITE_ONE(1));
    pg_start_bridge(&bridge, "--poll=1d");
    assert_logs(&bridge, "ready");
    pg_sql("LISTEN tierce_outbox");
    pg_sql(WRITE_ONE(2));
    ck_assert_str_eq(pg_events(), EVENT(2));
    pg_sql_on(slow, "COMMIT");
    ck_assert_str_eq(pg_events(), EVENT(1));
    assert_eventually(pg_true(ASLEEP));
    ck_assert_ptr_null(PQnotifies(rig.admin));
    PQfinish(slow);
    pg_terminate(&bridge);
}
END_TEST

START_TEST(a_row_that_commits_among_those_of_a_batch_is_not_deleted_with_them)
{
    make_outbox();
    pg_start_bridge(&bridge, "--poll=1d", "--timeout=1m");
    assert_logs(&bridge, "ready");
    test_broker_pause(&rig.broker);
    PGconn *slow = PQconnectdb("");
    pg_sql("BEGIN;" WRITE_ONE(1));
    pg_sql_on(slow, "BEGIN;" WRITE_ONE(2));
    pg_sql(WRITE_ONE(3) "COMMIT");
    assert_eventually(pg_true(ROWS_IN_HAND));
    pg_sql_on(slow, "COMMIT");
    test_broker_resume(&rig.broker);
    ck_assert_str_eq(pg_events(), EVENT(1) EVENT(3) EVENT(2));
    PQfinish(slow);
    pg_terminate(&bridge);
}
END_TEST

START_TEST(a_row_outlives_a_bridge_and_a_broker_killed_before_its_acknowledgement)
{
    stall_mid_batch("1m");
    kill_bridge();
    test_broker_restart(&rig.broker);
    pg_start_bridge(&bridge, NULL);
    ck_assert_str_eq(pg_events(), EVENT(1));
    pg_terminate(&bridge);
}
END_TEST

START_TEST(sigterm_lets_the_batch_finish)
{
    stall_mid_batch("1m");
    kill(bridge.pid, SIGTERM);
    test_broker_resume(&rig.broker);
    ck_assert_int_eq(command_wait(&bridge), 0);
    assert_contains(bridge.err.data, "stopped, having published 1 events");
    ck_assert_str_eq(pg_events(), EVENT(1));
    command_free(&bridge);
}
END_TEST

START_TEST(it_waits_out_the_broker_and_then_the_database)
{
    make_outbox();
    pg_start_bridge(&bridge, "--timeout=200ms");
    assert_logs(&bridge, "ready");
    ck_assert(pg_true("bridges = 1 AND waiting = 0 AND delay = '0' FROM tierce.status"));
    test_broker_kill(&rig.broker);
    pg_sql(WRITE_ONE(1));
    assert_eventually(pg_true("bridges = 0 AND waiting = 1 AND delay > '0' FROM tierce.status"));
    test_broker_restart(&rig.broker);
    assert_contains(pg_events(), EVENT(1));

    pg_stop(SIGQUIT);
    assert_logs(&bridge, "warning: PostgreSQL");
    pg_start();
    pg_sql(WRITE_ONE(2));
    assert_contains(pg_events(), EVENT(2));
    pg_terminate(&bridge);
}
END_TEST

START_TEST(a_silent_connection_is_replaced)
{
    make_outbox();
    struct test_proxy proxy;
    test_proxy_start(&proxy, &(struct test_broker){.port = rig.port});
    char database[64];
    snprintf(database, sizeof database, "port=%s", strrchr(proxy.endpoint, ':') + 1);
    pg_start_bridge(&bridge, "--database", database, "--poll=20ms", "--database-timeout=300ms",
                    "--timeout=200ms");
    assert_logs(&bridge, "ready");
    test_proxy_swallow(&proxy);
    pg_sql(WRITE_ONE(1));
    assert_logs(&bridge, "PostgreSQL did not answer within 300 ms");
    test_proxy_heal(&proxy);
    assert_contains(pg_events(), EVENT(1));
    pg_terminate(&bridge);
    test_proxy_stop(&proxy);
}
END_TEST

START_TEST(the_rows_of_a_frozen_bridge_pass_to_another)
{
    stall_mid_batch("1s");
    kill(bridge.pid, SIGSTOP);
    test_broker_restart(&rig.broker);
    pg_start_bridge(&other, "--poll=20ms");
    assert_contains(pg_events(), EVENT(1));
    kill(bridge.pid, SIGCONT);
    pg_terminate(&other);
    pg_sql(WRITE_ONE(2));
    assert_contains(pg_events(), EVENT(2));
    pg_terminate(&bridge);
}
END_TEST

START_TEST(two_bridges_publish_a_backlog_once_between_them)
{
    enum {
        COUNT = 30000
    };
    make_outbox();
    pg_start_bridge(&bridge, "--poll=1d", "--timeout=1m");
    pg_start_bridge(&other, "--poll=1d", "--timeout=1m");
    assert_logs(&bridge, "ready");
    assert_logs(&other, "ready");
    /* The first rows are large, so that batches end on their bytes as well as on their count. */
    pg_sql(WRITE "SELECT 't', format('{\"n\":%s%s}', n, repeat(' ', (n < 12)::int * 1000000)) "
                 "FROM generate_series(0, 29999) AS n");
    static bool seen[COUNT];
    size_t lines = 0, distinct = 0;
    for (const char *at = pg_events(); *at; at = (const char *)rawmemchr(at, '\n') + 1, lines++) {
        unsigned long n = strtoul(at + strlen("t {\"n\":"), NULL, 10) % COUNT;
        distinct += !seen[n];
        seen[n] = true;
    }
    ck_assert_uint_eq(distinct, COUNT);
    ck_assert_uint_eq(lines, COUNT);
    pg_terminate(&bridge);
    pg_terminate(&other);
}
END_TEST

START_TEST(a_bad_row_is_set_aside_and_its_topic_gets_an_empty_event)
{
    make_outbox();
    pg_sql(WRITE "VALUES ('t', '{\"n\":1}'), ('cut', '{\"n\":'), (E'a\\nb', '{}'),"
                 "(repeat('t', 300), '{}'), ('large', repeat('x', 9000000)), ('t', '{\"n\":2}')");
    pg_start_bridge(&bridge, "--poll=1d");
    ck_assert_str_eq(pg_events(), EVENT(1) "cut {}\nlarge {}\n" EVENT(2));
    assert_logs(&bridge, "error: row 2 goes to tierce.refused: the event's JSON");
    const char *refused = pg_sql("SELECT string_agg(concat_ws(' ', id, length(event), reason), ',')"
                                 " FROM tierce.refused");
    assert_contains(refused, "2 5 the event's JSON");
    assert_contains(refused, "3 2 the topic must be UTF-8 without control characters");
    assert_contains(refused, "4 2 the topic has 300 bytes");
    assert_contains(refused, "5 9000000 the event has 9000000 bytes");
    pg_terminate(&bridge);
}
END_TEST

START_TEST(events_are_utf8_whatever_the_database_is)
{
    pg_use_new_database(_i ? "SQL_ASCII" : "LATIN1");
    make_outbox();
    pg_sql(WRITE "VALUES ('t', E'{\"n\":\"\\xe9\"}'), ('t', '{\"n\":\"é\"}')");
    pg_start_bridge(&bridge, NULL);
    ck_assert_str_eq(pg_events(), _i ? "t {}\n" EVENT("é") : EVENT("é") EVENT("é"));
    pg_terminate(&bridge);
}
END_TEST

START_TEST(it_says_what_the_database_lacks_and_starts_once_that_is_mended)
{
    pg_start_bridge(&bridge, NULL);
    assert_logs(&bridge, "has no outbox; run what");
    pg_terminate(&bridge);
    make_outbox();
    pg_sql("UPDATE tierce.format SET version = 2;" WRITE_ONE(1));
    pg_start_bridge(&bridge, NULL);
    assert_logs(&bridge, "an outbox of another format");
    pg_sql("UPDATE tierce.format SET version = 1");
    ck_assert_str_eq(pg_events(), EVENT(1));
    pg_terminate(&bridge);
}
END_TEST

START_TEST(a_password_file_is_read_again_and_no_password_is_logged)
{
    make_outbox();
    pg_sql(
        "CREATE USER bridge PASSWORD 'hunter 2'; GRANT USAGE ON SCHEMA tierce TO bridge;"
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA tierce TO bridge;" WRITE_ONE(
            1));
    const char *path = command_file("password", "hunter 1\n");
    pg_start_bridge(&bridge, "--database=user=bridge", "--password-file", path);
    assert_logs(&bridge, "password authentication failed");
    ck_assert_int_eq(rename(command_file("password", "\xEF\xBB\xBF\r\nhunter 2\r\n"), path), 0);
    ck_assert_str_eq(pg_events(), EVENT(1));
    ck_assert_ptr_null(strstr(command_read(&bridge)->err.data, "hunter"));
    pg_terminate(&bridge);

    const char *const wrong[] = {
        "--database=password=a hunter", "--database=postgres://me:hunter%@127.0.0.1",
        "--database=postgres://127.0.0.1:hunter/2@127.0.0.1",
        "--database=postgress://me:hunter@127.0.0.1", "--password-file=/dev/null"};
    for (size_t i = 0; i < BASE_COUNT(wrong); i++) {
        pg_start_bridge(&bridge, wrong[i]);
        ck_assert_int_eq(command_wait(&bridge), 2);
        ck_assert_ptr_null(strstr(bridge.err.data, "hunter"));
        command_free(&bridge);
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = pg_suite("bridge", &tests);
    tcase_add_test(tests, a_commit_wakes_it_in_whatever_order_ids_commit);
    tcase_add_test(tests, a_writer_that_finds_no_bridge_asleep_keeps_it_awake_and_sends_no_notify);
    tcase_add_test(tests, a_row_that_commits_among_those_of_a_batch_is_not_deleted_with_them);
    tcase_add_test(tests, a_row_outlives_a_bridge_and_a_broker_killed_before_its_acknowledgement);
    tcase_add_test(tests, sigterm_lets_the_batch_finish);
    tcase_add_test(tests, it_waits_out_the_broker_and_then_the_database);
    tcase_add_test(tests, a_silent_connection_is_replaced);
    tcase_add_test(tests, the_rows_of_a_frozen_bridge_pass_to_another);
    tcase_add_test(tests, two_bridges_publish_a_backlog_once_between_them);
    tcase_add_test(tests, a_bad_row_is_set_aside_and_its_topic_gets_an_empty_event);
    tcase_add_loop_test(tests, events_are_utf8_whatever_the_database_is, 0, 2);
    tcase_add_test(tests, it_says_what_the_database_lacks_and_starts_once_that_is_mended);
    tcase_add_test(tests, a_password_file_is_read_again_and_no_password_is_logged);
    return suite;
}
