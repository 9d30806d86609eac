/* tierce check. */
#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"
#include "tests/support/command.h"

static const char *config;

static void write_config(void)
{
    config = command_file("shop.json",
                          "{\"caches\": {\"users\": {}, \"pages\": {}}, \"rules\": ["
                          "{\"topic\": \"user\", \"cache\": \"users\", \"key\": \"{id}\"},"
                          "{\"topic\": \"user\", \"cache\": \"pages\", \"tag\": \"by:{name}\"},"
                          "{\"topic\": \"deploy:*\", \"cache\": \"pages\", \"clear\": true},"
                          "{\"topic\": \"move\", \"cache\": \"pages\", \"function\": \"paths\"}]}");
}

START_TEST(a_valid_configuration_is_summed_up)
{
    assert_contains(assert_exit(run_tierce("check", "--config", config), CLI_DONE)->out.data,
                    "shop.json is valid: 2 caches, 4 rules\n");
    ck_assert_str_eq(run_tierce("check", "--config", config, "--json")->out.data,
                     "{\"valid\":true,\"caches\":2,\"rules\":4}\n");
}
END_TEST

START_TEST(a_mistake_is_reported_in_both_forms)
{
    const char *wrong = command_file("bad.json", "{\"caches\": {\"pages\": {\"ttl\": \"30\"}}}");
    const struct command *result = run_tierce("check", "--json", "--config", wrong);
    assert_exit(result, CLI_USAGE);
    assert_contains(result->err.data, "bad.json: caches.pages.ttl: \"30\" has no unit");
    assert_contains(result->out.data, "{\"valid\":false,\"error\":\"");

    result = assert_exit(run_tierce("check", "--config", config, "user", "{\"id\":"), CLI_USAGE);
    assert_contains(result->err.data, "column 7: the text ends too early");
    ck_assert_str_eq(result->out.data, "");
    assert_exit(run_tierce("check", "--config", config, "user"), CLI_USAGE);
}
END_TEST

static const struct {
    const char *topic, *json, *output;
} events[] = {
    {"user", "{\"id\": [9007199254740993, 4.2e1], \"name\": \"é\"}",
     "users: key 9007199254740993\nusers: key 42\npages: tag by:é\n"},
    {"user", "{\"id\": []}",
     "users: nothing, because an array is empty\n"
     "pages: clear, because the event's field {name} is missing\n"},
    {"user", "{\"id\": \"\", \"name\": \"a\\nb\"}", "users: key \"\"\npages: tag \"by:a\\nb\"\n"},
    {"deploy:web", "{}", "pages: clear\n"},
    {"move", "{}", "pages: function paths\n"},
    {"user2", "{}", "No rule matches this topic.\n"},
};

START_TEST(an_event_shows_what_it_would_evict)
{
    const struct command *result =
        run_tierce("check", "--config", config, events[_i].topic, events[_i].json);
    ck_assert_str_eq(assert_exit(result, CLI_DONE)->out.data, events[_i].output);

    char marked[1024];
    snprintf(marked, sizeof marked, "\xef\xbb\xbf%s", events[_i].json);
    result = run_tierce("check", "--config", config, events[_i].topic, marked);
    ck_assert_str_eq(assert_exit(result, CLI_DONE)->out.data, events[_i].output);
}
END_TEST

START_TEST(an_event_can_be_piped_in_and_answered_in_json)
{
    const struct command *result = run_tierce_with_input(
        BASE_BOM "{\r\n\"id\": 7\r\n}\r\n", "check", "--json", "--config", config, "user", "-");
    ck_assert_str_eq(assert_exit(result, CLI_DONE)->out.data,
                     "{\"evictions\":[{\"rule\":0,\"cache\":\"users\",\"action\":\"key\","
                     "\"values\":[\"7\"]},{\"rule\":1,\"cache\":\"pages\",\"action\":\"clear\","
                     "\"reason\":\"the event's field {name} is missing\"}],"
                     "\"valid\":true,\"caches\":2,\"rules\":4}\n");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("check", &tests);
    tcase_add_checked_fixture(tests, write_config, NULL);
    tcase_add_test(tests, a_valid_configuration_is_summed_up);
    tcase_add_test(tests, a_mistake_is_reported_in_both_forms);
    tcase_add_loop_test(tests, an_event_shows_what_it_would_evict, 0, BASE_COUNT(events));
    tcase_add_test(tests, an_event_can_be_piped_in_and_answered_in_json);
    return suite;
}
