/* tierce stats and tierce explain, beside a running process. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "tests/support/command.h"
#include "tests/support/rig.h"

static const char *config_file(const char *directory, const char *cache, const char *rules)
{
    char text[512];
    snprintf(text, sizeof text,
             "{\"l2\": {\"path\": \"%s\", \"max_size\": \"32MiB\"}, \"caches\": {\"c\": %s}, "
             "\"rules\": [%s]}",
             directory, cache, rules);
    return command_file("tierce.json", text);
}

static const char *output(const struct command *command, int status)
{
    return assert_exit(command, status)->out.data;
}

START_TEST(stats_sums_the_host_in_three_forms)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{}");
    const char *config = command_file("tierce.json", rig->config);
    assert_ok(tierce_cache_add(rig->handle, "added later", "{}", NULL));
    rig_put(rig, "a", "1");
    rig_get(rig, "a");
    rig_get(rig, "a");
    rig_get(rig, "b");
    assert_exit(run_tierce("get", "--config", config, "c", "a"), CLI_DONE);
    assert_eventually(strstr(output(run_tierce("stats", "--config", config, "--json"), CLI_DONE),
                             "\"c\":{\"processes\":1,\"l1_hits\":2,\"l2_hits\":1,\"stale_hits\":0,"
                             "\"misses\":1,"));
    const char *table = output(run_tierce("stats", "--config", config), CLI_DONE);
    assert_contains(table, "\nc                   1    75.0%            2           1           1");
    assert_contains(table, "\nadded later ");
    assert_contains(output(run_tierce("stats", "--prometheus", "--config", config), CLI_DONE),
                    "\ntierce_entries{cache=\"c\"} 1\n");
    rig_close(rig);
}
END_TEST

START_TEST(explain_shows_the_terms_and_then_the_cause)
{
    struct rig *rig = rig_open(RIG_L1_L2, "{'ttl': '5h'}");
    const char *config = command_file("tierce.json", rig->config);
    rig_origin_set(rig, "a", "one", "t\x1b");
    rig_get(rig, "a");
    const char *text = output(run_tierce("explain", "--config", config, "c", "a"), CLI_DONE);
    assert_contains(text, "cached       yes, in L2\nvalue        3 bytes\n");
    assert_contains(text, "deadline     5.0h from now\ntags         \"t\\u001b\"\n");

    assert_ok(tierce_invalidate_tag(rig->cache, "t\x1b"));
    char cause[128];
    snprintf(cause, sizeof cause,
             "removed by   an invalidation of the tag \"t\\u001b\", by process %d, ", getpid());
    assert_contains(output(run_tierce("explain", "--config", config, "c", "a"), CLI_NOT_FOUND),
                    cause);
    assert_contains(
        output(run_tierce("explain", "--config", config, "c", "a", "--json"), CLI_NOT_FOUND),
        "\"removed_by\":{\"cause\":\"tag\"");
    assert_contains(output(run_tierce("explain", "--config", config, "c", "b"), CLI_NOT_FOUND),
                    "removed by   not known\n");
    rig_close(rig);
}
END_TEST

START_TEST(looking_with_a_newer_configuration_clears_and_warms_nothing)
{
    const char *directory = support_directory();
    const char *old = config_file(directory, "{\"idle_ttl\": \"1h\"}", "");
    const char *newer = config_file(directory, "{\"idle_ttl\": \"1h\", \"warm_from_l2\": true}",
                                    "{\"topic\": \"t\", \"cache\": \"c\", \"key\": \"{id}\"}");
    assert_exit(run_tierce("put", "--config", old, "c", "a", "1"), CLI_DONE);
    assert_exit(run_tierce("stats", "--config", newer), CLI_DONE);
    assert_contains(output(run_tierce("explain", "--config", newer, "--json", "c", "a"), CLI_DONE),
                    "\"tier\":\"l2\"");
}
END_TEST

START_TEST(what_cannot_be_looked_at_is_refused_with_the_reason)
{
    char missing[256];
    snprintf(missing, sizeof missing, "%s/missing", support_directory());
    const char *unused = config_file(missing, "{}", "");
    assert_contains(assert_exit(run_tierce("stats", "--config", unused), CLI_UNAVAILABLE)->err.data,
                    "no process has used it yet");
    ck_assert_int_ne(access(missing, F_OK), 0);

    const char *lone = command_file("lone.json", "{\"caches\": {\"c\": {}}}");
    assert_contains(assert_exit(run_tierce("stats", "--config", lone), CLI_USAGE)->err.data,
                    "with no l2.path");
    assert_exit(run_tierce("put", "--config", unused, "c", "a", "1"), CLI_DONE);
    assert_contains(
        assert_exit(run_tierce("explain", "--config", unused, "d", "a"), CLI_USAGE)->err.data,
        "there is no cache \"d\"");
    assert_exit(run_tierce("explain", "--config", unused, "c"), CLI_USAGE);
    assert_contains(
        assert_exit(run_tierce("stats", "--config", unused, "--", "c"), CLI_USAGE)->err.data,
        "one argument too many");
    assert_exit(run_tierce("stats", "--config", unused, "--json", "--prometheus"), CLI_USAGE);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("observe", &tests);
    tcase_add_test(tests, stats_sums_the_host_in_three_forms);
    tcase_add_test(tests, explain_shows_the_terms_and_then_the_cause);
    tcase_add_test(tests, looking_with_a_newer_configuration_clears_and_warms_nothing);
    tcase_add_test(tests, what_cannot_be_looked_at_is_refused_with_the_reason);
    return suite;
}
