/* tierce replay, run as a user runs it. */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "tests/support/command.h"

/* With room for two, lru keeps "a" and fifo does not. */
static const char trace[] = "a\nb\na\nc\na\n";
static const char lru_json[] = "{\"requests\":5,\"misses\":3,\"hits\":2,\"miss_ratio\":0.600000,"
                               "\"policy\":\"lru\",\"max_entries\":2}\n";

START_TEST(file_and_input_give_the_same_however_they_were_saved)
{
    const char *text = _i ? "\xEF\xBB\xBF"
                            "a\r\n\r\nb\r\n  \na\nc\r\na"
                          : trace;
    const struct command *run = run_tierce("replay", command_file("keys", text), "--policy", "lru",
                                           "--max-entries", "2", "--json");
    ck_assert_str_eq(assert_exit(run, 0)->out.data, lru_json);
    run = run_tierce_with_input(text, "replay", "-", "--policy=lru", "--max-entries=2", "--json");
    ck_assert_str_eq(assert_exit(run, 0)->out.data, lru_json);
}
END_TEST

START_TEST(policies_and_sizes_share_one_table)
{
    const struct command *run =
        run_tierce_with_input(trace, "replay", "-", "--policy", "fifo,lru", "--policy", "fifo",
                              "--max-entries", "2,1", "--max-entries", "2");
    ck_assert_str_eq(assert_exit(run, 0)->out.data,
                     "5 requests\n\n"
                     "max entries  policy          misses  miss ratio\n"
                     "          1  fifo                 5     100.00%  best\n"
                     "          1  lru                  5     100.00%  best\n\n"
                     "          2  fifo                 4      80.00%\n"
                     "          2  lru                  3      60.00%  best\n");

    run = run_tierce_with_input(trace, "replay", "-", "--policy=all", "--max-entries=9", "--json");
    ck_assert_int_eq(assert_exit(run, 0)->out.data[0], '[');
    assert_contains(run->out.data, "\"policy\":\"arc\",\"max_entries\":9}]\n");
}
END_TEST

START_TEST(chart_has_each_point_and_keeps_the_name_as_text)
{
    const char *svg = command_file("chart.svg", "");
    assert_exit(run_tierce("replay", command_file("<a&b>", trace), "--policy", "lru,fifo",
                           "--max-entries", "1,2", "--svg", svg),
                0);
    const char *text = command_run(NULL, (const char *[]){"cat", svg, NULL})->out.data;
    assert_contains(text, "Misses on &#60;a&#38;b&#62;</text>");
    assert_contains(text, "lru at 2: 60.00%");
    assert_contains(text, "fifo at 2: 80.00%");
    assert_contains(text, ">100%</text>");
}
END_TEST

START_TEST(progress_shows_only_on_a_terminal)
{
    struct base_buffer text = {0};
    for (int i = 0; i < 20000; i++)
        base_buffer_printf(&text, "%d\n", i % 7);
    const char *path = command_file("keys", text.data);
    ck_assert_str_eq(assert_exit(run_tierce("replay", path, "--max-entries", "9"), 0)->err.data,
                     "");

    base_buffer_reset(&text);
    base_buffer_printf(&text, "'%s' replay %s --max-entries 9", command_tierce, path);
    const char *on_terminal[] = {"script", "-qec", text.data, "/dev/null", NULL};
    assert_contains(assert_exit(command_run(NULL, on_terminal), 0)->out.data,
                    "Replayed 16384 requests (81%)");
    base_buffer_free(&text);
}
END_TEST

START_TEST(wrong_usage_and_input_are_named)
{
    static char long_line[TIERCE_MAX_KEY_SIZE + 2];
    memset(long_line, 'k', sizeof long_line - 1);
    const char *path = command_file("keys", trace);
    const struct {
        const char *input, *trace, *option, *value, *complaint;
    } cases[] = {
        {trace, "-", "--policy", "mru", "no policy \"mru\""},
        {trace, "-", "--max-entries", "0", "whole numbers"},
        {trace, "-", "--max-entries", "-5", "not \"-5\""},
        {trace, "-", "--max-entries", "10,000", "not \"000\""},
        {trace, "-", "--svg", "/nonexistent/chart.svg", "cannot create the chart"},
        {NULL, path, "--svg", path, "would overwrite the trace"},
        {NULL, "/nonexistent", "--policy", "lru", "cannot open the trace /nonexistent"},
        {NULL, command_tierce, "--policy", "lru", "line 1 is"},
        {"\n", "-", "--policy", "lru", "has no requests"},
        {"a\rb\r", "-", "--policy", "lru", "line 1 has a carriage return"},
        {long_line, "-", "--policy", "lru", "line 1 is longer"},
    };
    for (size_t i = 0; i < BASE_COUNT(cases); i++) {
        const struct command *run =
            run_tierce_with_input(cases[i].input, "replay", cases[i].trace, "--max-entries", "2",
                                  cases[i].option, cases[i].value);
        assert_contains(assert_exit(run, 2)->err.data, cases[i].complaint);
    }
    assert_contains(assert_exit(run_tierce("replay", path), 2)->err.data, "--max-entries N");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("replay", &tests);
    tcase_add_loop_test(tests, file_and_input_give_the_same_however_they_were_saved, 0, 2);
    tcase_add_test(tests, policies_and_sizes_share_one_table);
    tcase_add_test(tests, chart_has_each_point_and_keeps_the_name_as_text);
    tcase_add_test(tests, progress_shows_only_on_a_terminal);
    tcase_add_test(tests, wrong_usage_and_input_are_named);
    return suite;
}
