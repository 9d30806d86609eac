/* What every subcommand shares: help, complaints and reading lines. */
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/input.h"
#include "tests/support/command.h"

START_TEST(every_listed_command_has_help)
{
    struct command overview;
    command_start(&overview, NULL, TIERCE_ARGV("--help"));
    ck_assert_int_eq(command_wait(&overview), CLI_DONE);
    const char *line = strstr(overview.out.data, "Commands:\n");
    int count = 0;
    for (; (line = strchr(line, '\n') + 1)[0] == ' '; count++) {
        char name[32], usage[64];
        ck_assert_int_eq(sscanf(line, "%31s", name), 1);
        snprintf(usage, sizeof usage, "Usage: tierce %s", name);
        assert_contains(assert_exit(run_tierce(name, "--help"), CLI_DONE)->out.data, usage);
        assert_contains(assert_exit(run_tierce("help", name), CLI_DONE)->out.data, usage);
        assert_contains(assert_exit(run_tierce(name, "--frobnicate"), CLI_USAGE)->err.data,
                        "--help");
    }
    ck_assert_int_gt(count, 0);
    command_free(&overview);
}
END_TEST

START_TEST(the_version_is_the_projects)
{
    ck_assert_str_eq(assert_exit(run_tierce("--version"), CLI_DONE)->out.data,
                     "tierce " TIERCE_VERSION "\n");
}
END_TEST

START_TEST(wrong_usage_points_to_the_help)
{
    assert_contains(assert_exit(run_tierce(NULL), CLI_USAGE)->err.data, "Commands:");
    ck_assert_str_eq(assert_exit(run_tierce("fetch"), CLI_USAGE)->err.data,
                     "tierce: there is no command \"fetch\"\nSee \"tierce --help\".\n");
    ck_assert_str_eq(assert_exit(run_tierce("check", "--config"), CLI_USAGE)->err.data,
                     "tierce: --config needs a value\nSee \"tierce check --help\".\n");
}
END_TEST

START_TEST(output_that_cannot_be_written_is_a_failure)
{
    const char *argv[] = {"sh", "-c", "\"$0\" --version >/dev/full", command_tierce, NULL};
    assert_contains(assert_exit(command_run(NULL, argv), CLI_UNAVAILABLE)->err.data, "No space");
}
END_TEST

static struct cli_lines lines_of(const char *text)
{
    return (struct cli_lines){fmemopen((char *)text, strlen(text), "r")};
}

static void close_lines(struct cli_lines *lines)
{
    fclose(lines->file);
    base_buffer_free(&lines->line);
}

START_TEST(lines_lose_their_bom_endings_and_blanks)
{
    struct cli_lines lines = lines_of(BASE_BOM "one\r\n\r\n \t\n\n a \nend");
    const char *texts[] = {"one", " a ", "end"};
    const size_t numbers[] = {1, 5, 6};
    for (size_t i = 0; i < 3; i++) {
        assert_ok(cli_lines_next(&lines, 3));
        ck_assert_str_eq(lines.line.data, texts[i]);
        ck_assert_uint_eq(lines.number, numbers[i]);
    }
    ck_assert_int_eq(cli_lines_next(&lines, 3), TIERCE_NOT_FOUND);
    close_lines(&lines);
}
END_TEST

START_TEST(a_long_line_is_refused_without_being_read_to_its_end)
{
    struct cli_lines lines = lines_of("\nfour\n");
    ck_assert_int_eq(cli_lines_next(&lines, 3), TIERCE_TOO_LARGE);
    assert_contains(tierce_last_error(), "line 2 ");
    close_lines(&lines);

    lines = (struct cli_lines){fopen("/dev/zero", "re")};
    ck_assert_int_eq(cli_lines_next(&lines, 10000), TIERCE_TOO_LARGE);
    close_lines(&lines);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("frame", &tests);
    tcase_add_test(tests, every_listed_command_has_help);
    tcase_add_test(tests, the_version_is_the_projects);
    tcase_add_test(tests, wrong_usage_points_to_the_help);
    tcase_add_test(tests, output_that_cannot_be_written_is_a_failure);
    tcase_add_test(tests, lines_lose_their_bom_endings_and_blanks);
    tcase_add_test(tests, a_long_line_is_refused_without_being_read_to_its_end);
    return suite;
}
