/* Which topics and events are accepted. */
#include <stdlib.h>
#include <string.h>

#include "base/config.h"
#include "base/event.h"
#include "base/json.h"
#include "base/text.h"
#include "base/util.h"
#include "tests/support/support.h"

/* From an unterminated copy, so that a sanitizer sees any read past the end. */
static tierce_status check_bytes(const char *json, size_t size)
{
    char *copy = malloc(size + !size);
    ck_assert_ptr_nonnull(copy);
    memcpy(copy, json, size);
    tierce_status status = base_event_check("t", 1, copy, size);
    free(copy);
    return status;
}

static const char *const sound[] = {
    "{}",
    " {\r\n\t\"a\" : [ ] , \"b\" : { } , \"\" : null } \n",
    "{\"n\":[0,-0,1.5,-1e+9,2E-2,1e999,9007199254740993,true,false]}",
    "{\"s\":\"\\\" \\\\ \\/ \\b\\f\\n\\r\\t \\u00e9 \\uD83D\\ude00 é € 😀 \\\\u0000\"}",
    "{\"a\":{\"a\":1,\"b\":2},\"b\":[{\"a\":1},{\"a\":2}],\"A\":3,\"ab\":4}",
};

START_TEST(an_object_is_accepted_and_no_part_of_one_is)
{
    const char *json = sound[_i];
    assert_ok(check_bytes(json, strlen(json)));
    for (size_t size = 0; json + size <= strrchr(json, '}'); size++)
        ck_assert_int_eq(check_bytes(json, size), TIERCE_INVALID);
}
END_TEST

static const struct {
    const char *json, *reason;
} unsound[] = {
    {"", "is empty"},
    {"[1]", "must be a JSON object"},
    {"\"{}\"", "must be a JSON object"},
    {BASE_BOM "{}", "byte order mark"},
    {"{}x", "column 3: more text"},
    {"{'a':1}", "column 2: expected a member's name"},
    {"{\"a\" 1}", "expected \":\""},
    {"{\"a\":1 \"b\":2}", "expected \",\" or \"}\""},
    {"{\"a\":[1}", "expected \",\" or \"]\""},
    {"{\"a\":[1,]}", "a comma with nothing after it"},
    {"{\"a\":042}", "starts with a zero"},
    {"{\"a\":1.}", "expected a digit"},
    {"{\"a\":-.5}", "expected a digit"},
    {"{\"a\":1e}", "expected a digit"},
    {"{\"a\":NaN}", "expected a value"},
    {"{\"a\":\"\t\"}", "a control character"},
    {"{\"a\":\"\\u0000\"}", "\\u0000 is not allowed"},
    {"{\"id\\u0000x\":1}", "\\u0000 is not allowed"},
    {"{\"a\":\"\\uZZZZ\"}", "not a JSON escape"},
    {"{\"a\":\"\\x41\"}", "not a JSON escape"},
    {"{\"a\":\"\\ud83d\"}", "half of a surrogate pair"},
    {"{\"a\":\"\\ude00\\ude00\"}", "half of a surrogate pair"},
    {"{\"a\":\"\xE9\"}", "not valid UTF-8"},
    {"{\"a\":\"\xC0\x80\"}", "not valid UTF-8"},
    {"{\"a\":\"\xE0\x9F\xBF\"}", "not valid UTF-8"},
    {"{\"a\":\"\xED\xA0\x80\"}", "not valid UTF-8"},
    {"{\"a\":\"\xF4\x90\x80\x80\"}", "not valid UTF-8"},
    {"{\"id\":1,\"x\":{\"y\":0},\"id\":2}", "column 21: the object already has"},
    {"{\"id\":1,\"\\u0069d\":2}", "already has"},
    {"{\"a\":[{\"😀\":1,\"\\ud83d\\ude00\":2}]}", "already has"},
};

START_TEST(what_readers_could_take_in_two_ways_is_refused)
{
    ck_assert_int_eq(check_bytes(unsound[_i].json, strlen(unsound[_i].json)), TIERCE_INVALID);
    assert_contains(tierce_last_error(), unsound[_i].reason);
}
END_TEST

START_TEST(a_zero_byte_does_not_end_the_event)
{
    ck_assert_int_eq(check_bytes("{}\0", 3), TIERCE_INVALID);
    ck_assert_int_eq(check_bytes("{\"a\0\":1}", 8), TIERCE_INVALID);
}
END_TEST

static tierce_status check_and_free(struct base_buffer *json)
{
    tierce_status status = check_bytes(json->data, json->size);
    base_buffer_free(json);
    return status;
}

/* The names are in no order, and the last is that of member `last`. */
static tierce_status check_members(int count, int last)
{
    struct base_buffer json = {0};
    for (int i = 0; i < count; i++)
        base_buffer_printf(&json, "%c\"%d\":0", i ? ',' : '{',
                           (i == count - 1 ? last : i) * 7919 % 65537);
    base_buffer_printf(&json, "}");
    return check_and_free(&json);
}

START_TEST(a_repeated_member_is_found_wherever_it_is)
{
    for (int count = 2; count < 40; count++)
        for (int last = 0; last < count; last++)
            ck_assert_int_eq(check_members(count, last) == TIERCE_OK, last == count - 1);
    ck_assert_int_eq(check_members(BASE_JSON_MAX_MEMBERS, 1234), TIERCE_INVALID);
}
END_TEST

static tierce_status check_depth(size_t depth)
{
    struct base_buffer json = {0};
    base_buffer_printf(&json, "{\"a\":");
    memset(base_buffer_extend(&json, depth - 1), '[', depth - 1);
    memset(base_buffer_extend(&json, depth - 1), ']', depth - 1);
    base_buffer_printf(&json, "}");
    return check_and_free(&json);
}

static tierce_status check_size(int size)
{
    struct base_buffer json = {0};
    base_buffer_printf(&json, "%*s", size, "{}");
    return check_and_free(&json);
}

START_TEST(the_limits_are_exact)
{
    assert_ok(check_depth(BASE_JSON_MAX_DEPTH));
    ck_assert_int_eq(check_depth(BASE_JSON_MAX_DEPTH + 1), TIERCE_TOO_LARGE);
    ck_assert_int_eq(check_depth(500000), TIERCE_TOO_LARGE);
    assert_ok(check_members(BASE_JSON_MAX_MEMBERS, BASE_JSON_MAX_MEMBERS - 1));
    ck_assert_int_eq(check_members(BASE_JSON_MAX_MEMBERS + 1, 0), TIERCE_TOO_LARGE);
    assert_ok(check_size(BASE_MAX_EVENT_SIZE));
    ck_assert_int_eq(check_size(BASE_MAX_EVENT_SIZE + 1), TIERCE_TOO_LARGE);
}
END_TEST

START_TEST(a_topic_is_short_printable_text)
{
    char longest[BASE_MAX_TOPIC_SIZE + 1];
    memset(longest, 'a', sizeof longest);
    assert_ok(base_event_check(longest, BASE_MAX_TOPIC_SIZE, "{}", 2));
    ck_assert_int_eq(base_event_check(longest, sizeof longest, "{}", 2), TIERCE_TOO_LARGE);
    assert_ok(base_event_check("é €", strlen("é €"), "{}", 2));
    ck_assert_int_eq(base_event_check("a\0b", 3, "{}", 2), TIERCE_INVALID);
    const char *const wrong[] = {"", "a\n", "\x7F", "\xC2\x85", "\xC3"};
    for (size_t i = 0; i < BASE_COUNT(wrong); i++)
        ck_assert_int_eq(base_event_check(wrong[i], strlen(wrong[i]), "{}", 2), TIERCE_INVALID);
}
END_TEST

START_TEST(a_topic_matches_whole_unless_the_pattern_ends_in_a_star)
{
    ck_assert(base_topic_matches("quality:updated", "quality:updated2", 15));
    ck_assert(!base_topic_matches("quality:updated", "quality:updated2", 16));
    ck_assert(!base_topic_matches("quality:updated", "quality:updated", 14));
    ck_assert(base_topic_matches("deploy:*", "deploy:web", 10));
    ck_assert(base_topic_matches("deploy:*", "deploy:", 7));
    ck_assert(!base_topic_matches("deploy:*", "deploy:", 6));
    ck_assert(base_topic_matches("*", "x", 1));
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("event", &tests);
    tcase_add_loop_test(tests, an_object_is_accepted_and_no_part_of_one_is, 0, BASE_COUNT(sound));
    tcase_add_loop_test(tests, what_readers_could_take_in_two_ways_is_refused, 0,
                        BASE_COUNT(unsound));
    tcase_add_test(tests, a_zero_byte_does_not_end_the_event);
    tcase_add_test(tests, a_repeated_member_is_found_wherever_it_is);
    tcase_add_test(tests, the_limits_are_exact);
    tcase_add_test(tests, a_topic_is_short_printable_text);
    tcase_add_test(tests, a_topic_matches_whole_unless_the_pattern_ends_in_a_star);
    return suite;
}
