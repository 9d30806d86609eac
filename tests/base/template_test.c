/* The keys that a template gives for an event. */
#include <string.h>

#include "base/config.h"
#include "base/event.h"
#include "base/util.h"
#include "tests/support/support.h"

static struct base_buffer keys; /* each followed by a bar */
static size_t key_count;

static void keep(void *arg, const char *key, size_t key_size)
{
    (void)arg;
    base_buffer_append(&keys, key, key_size);
    base_buffer_append(&keys, key[key_size] ? "?" : "|", 1);
    key_count++;
}

/* The event has ' for ", to be legible. */
static tierce_status expand(const char *template, const char *event)
{
    struct base_buffer json = {0}, scratch = {0};
    base_buffer_printf(&json, "%s", event);
    support_requote(json.data);
    assert_ok(base_event_check("t", 1, json.data, json.size));
    base_buffer_reset(&keys);
    base_buffer_append(&keys, "", 0);
    key_count = 0;
    tierce_status status =
        base_template_expand(template, json.data, json.size, &scratch, keep, NULL);
    base_buffer_free(&json);
    base_buffer_free(&scratch);
    return status;
}

struct example {
    const char *template, *event, *result;
};

static const struct example examples[] = {
    {"{id}", "{'id': [9007199254740993, 1234567890123460, 42.0, 4.2e1, '42']}",
     "9007199254740993|1234567890123460|42|42|42|"},
    {"{id}", "{'id': [0, -0, 0.0e9999999999999999999999, 100, 1e21, 4200E-2, -1.50, 0.050, 5e-3]}",
     "0|0|0|100|1000000000000000000000|42|-1.5|0.05|0.005|"},
    {"{id}", "{'id': ['42.0', '007', '', true, false]}", "42.0|007||true|false|"},
    {"{id}", "{'\\u0069d': '\\u00e9\\u20ac\\ud83d\\ude00 \\'\\\\\\/\\n'}", "é€😀 \"\\/\n|"},
    {"{id}", " { 'x' : {'id': 1, 's': '}]\\''} , 'ID': 2, 'idx': [3], 'i': 4, 'id' : 5 } ", "5|"},
    {"u:{user.id}:{user.shop.name}/{n}", "{'n': 1, 'user': {'shop': {'name': 's'}, 'id': 7}}",
     "u:7:s/1|"},
    {"{a}-{b}", "{'a': [1, 2], 'b': ['x', 'y']}", "1-x|1-y|2-x|2-y|"},
    {"{a}-{a}", "{'a': [1, [2, [3]]]}", "1-1|2-2|3-3|"},
    {"{items.sku}@{shop}:{items.size}",
     "{'shop': 's', 'items': [{'sku': 1, 'size': ['m', 'l']}, {'size': 'x', 'sku': 2}]}",
     "1@s:m|1@s:l|2@s:x|"},
    {"{a}-{b}", "{'a': [1, 2], 'b': []}", ""},
    {"{{{id}}}:{{x}}", "{'id': 1}", "{1}:{x}|"},
    {"{service\\.name}", "{'service': {'name': 1}, 'service.name': 2}", "2|"},
    {"front page", "{}", "front page|"},
};

START_TEST(a_template_gives_exactly_these_keys)
{
    assert_ok(base_template_check(examples[_i].template));
    assert_ok(expand(examples[_i].template, examples[_i].event));
    ck_assert_str_eq(keys.data, examples[_i].result);
}
END_TEST

static const struct example misfits[] = {
    {"{id}", "{}", "{id} is missing"},
    {"{a}{b}", "{'a': []}", "{b} is missing"},
    {"{user.id}", "{'user': 7}", "{user.id} is missing"},
    {"{items.id}", "{'items': [{'id': 1}, {}]}", "{items.id} is missing"},
    {"{id}", "{'id': null}", "{id} is null"},
    {"{id}", "{'id': [1, null]}", "{id} is null"},
    {"{id}", "{'id': {'a': 1}}", "{id} is an object"},
    {"{id}", "{'id': 1e999}", "{id} is a number too long"},
    {"{id}", "{'id': 1e-99999999999999999999}", "{id} is a number too long"},
};

START_TEST(a_field_that_cannot_be_a_key_is_named)
{
    ck_assert_int_eq(expand(misfits[_i].template, misfits[_i].event), TIERCE_INVALID);
    assert_contains(tierce_last_error(), misfits[_i].result);
}
END_TEST

START_TEST(a_malformed_template_is_refused)
{
    const char *const wrong[] = {"",     "{",      "{id",    "id}",    "{}",    "{a.}",
                                 "{.a}", "{a..b}", "{ id }", "{a{b}}", "{a\\}", "{a\\"};
    for (size_t i = 0; i < BASE_COUNT(wrong); i++)
        ck_assert_msg(base_template_check(wrong[i]) == TIERCE_INVALID, "%s", wrong[i]);

    struct base_buffer template = {0};
    for (int fields = 1; fields <= BASE_MAX_TEMPLATE_FIELDS + 1; fields++) {
        base_buffer_printf(&template, "{a}");
        ck_assert_int_eq(base_template_check(template.data) == TIERCE_OK,
                         fields <= BASE_MAX_TEMPLATE_FIELDS);
    }
    base_buffer_free(&template);
}
END_TEST

/* Over an event with arrays "a" and "b" of these lengths, and a string "s" of this size. */
static tierce_status expand_large(const char *template, int a, int b, int s)
{
    struct base_buffer event = {0};
    base_buffer_printf(&event, "{'s': '%*s', 'a': [0", s, "");
    for (int i = 1; i < a; i++)
        base_buffer_printf(&event, ",%d", i);
    base_buffer_printf(&event, "], 'b': [0");
    for (int i = 1; i < b; i++)
        base_buffer_printf(&event, ",%d", i);
    base_buffer_printf(&event, "]}");
    tierce_status status = expand(template, event.data);
    base_buffer_free(&event);
    return status;
}

START_TEST(an_event_gives_keys_up_to_the_limits)
{
    assert_ok(expand_large("{s}{a}{b}", BASE_MAX_EVENT_KEYS, 1, 0));
    ck_assert_uint_eq(key_count, BASE_MAX_EVENT_KEYS);
    assert_ok(expand_large("{a}{b}", 256, 256, 0));
    ck_assert_uint_eq(key_count, BASE_MAX_EVENT_KEYS);
    assert_ok(expand_large("{s}", 1, 1, TIERCE_MAX_KEY_SIZE));

    ck_assert_int_eq(expand_large("{a}", BASE_MAX_EVENT_KEYS + 1, 1, 0), TIERCE_TOO_LARGE);
    ck_assert_int_eq(expand_large("{a}{b}", 50000, 50000, 0), TIERCE_TOO_LARGE);
    ck_assert_uint_eq(key_count, 0);
    ck_assert_int_eq(expand_large("{s}{a}", 3000, 1, 8000), TIERCE_TOO_LARGE);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("template", &tests);
    tcase_add_loop_test(tests, a_template_gives_exactly_these_keys, 0, BASE_COUNT(examples));
    tcase_add_loop_test(tests, a_field_that_cannot_be_a_key_is_named, 0, BASE_COUNT(misfits));
    tcase_add_test(tests, a_malformed_template_is_refused);
    tcase_add_test(tests, an_event_gives_keys_up_to_the_limits);
    return suite;
}
