/* Holds docs/configuration.md to the option table. With TIERCE_WRITE_DOCS set, as by `./run docs`,
 * it first rewrites the page's tables. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/util.h"
#include "tests/support/command.h"

static const struct {
    const char *marker; /* the table follows it, up to a blank line */
    const struct base_option *options;
} tables[] = {
    {"<!-- generated: document -->\n", base_document_options},
    {"<!-- generated: l2 -->\n", base_l2_options},
    {"<!-- generated: bus -->\n", base_bus_options},
    {"<!-- generated: memory -->\n", base_memory_options},
    {"<!-- generated: cache -->\n", base_cache_options},
    {"<!-- generated: rule -->\n", base_rule_options},
};

static void append_table(const struct base_option *option, struct base_buffer *page)
{
    bool parts = option->type == BASE_OPTION_PART;
    base_buffer_printf(page, "%s",
                       parts ? "| Key | Meaning |\n|---|---|\n"
                             : "| Key | Takes | Default | Meaning |\n|---|---|---|---|\n");
    for (; option->name; option++) {
        base_buffer_printf(page, "| `%s` | ", option->name);
        if (!parts) {
            base_option_describe(option, page);
            base_buffer_printf(page, " | ");
            if (option->type == BASE_OPTION_TEXT && option->words)
                base_buffer_printf(page, "\"%s\"", option->words);
            else if (option->type != BASE_OPTION_TEXT && option->type != BASE_OPTION_KEYS)
                base_option_format(option, option->usual, page);
            base_buffer_printf(page, " | ");
        }
        base_buffer_printf(page, "%s |\n", option->help);
    }
}

static const char *read_page(struct base_buffer *page)
{
    static char path[4096];
    snprintf(path, sizeof path, "%s/docs/configuration.md", command_source_root);
    ck_assert_int_eq(base_buffer_read_file(page, path, SIZE_MAX), 0);
    return path;
}

START_TEST(the_reference_lists_the_options_as_they_are)
{
    struct base_buffer page = {0}, fresh = {0};
    const char *path = read_page(&page), *rest = page.data;
    for (size_t i = 0; i < BASE_COUNT(tables); i++) {
        const char *marker = strstr(rest, tables[i].marker);
        ck_assert_msg(marker && strstr(marker, "\n\n"), "the page lacks %s", tables[i].marker);
        base_buffer_append(&fresh, rest, (size_t)(marker - rest) + strlen(tables[i].marker));
        append_table(tables[i].options, &fresh);
        rest = strstr(marker, "\n\n") + 1;
    }
    ck_assert(base_buffer_append(&fresh, rest, strlen(rest)));
    if (getenv("TIERCE_WRITE_DOCS")) {
        FILE *file = fopen(path, "we");
        ck_assert(file && fputs(fresh.data, file) >= 0 && fclose(file) == 0);
    } else {
        ck_assert_msg(strcmp(page.data, fresh.data) == 0, "%s is out of date: ./run docs", path);
    }
    base_buffer_free(&page);
    base_buffer_free(&fresh);
}
END_TEST

START_TEST(every_document_on_the_page_is_valid)
{
    static const char fence[] = "```json\n";
    struct base_buffer page = {0};
    read_page(&page);
    int count = 0;
    for (char *at = page.data; (at = strstr(at, fence)); count++) {
        const char *json = at + strlen(fence);
        at = strstr(json, "```");
        ck_assert_ptr_nonnull(at);
        *at++ = '\0';
        struct base_config config;
        assert_ok(base_config_parse("the page", json, &config));
        base_config_free(&config);
    }
    ck_assert_int_gt(count, 0);
    base_buffer_free(&page);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("reference", &tests);
    tcase_add_test(tests, the_reference_lists_the_options_as_they_are);
    tcase_add_test(tests, every_document_on_the_page_is_valid);
    return suite;
}
