/* The configuration document: defaults, units, and what is said about a wrong one. */
#include <stdio.h>
#include <string.h>

#include "base/config.h"
#include "base/text.h"
#include "base/units.h"
#include "base/util.h"
#include "tests/support/command.h"

#define MIB UINT64_C(1048576)
#define MINUTE UINT64_C(60000)

/* Documents here have ' for ", to be legible. */
#define CACHE(options) "{'caches': {'c': {" options "}}}"
#define RULE(options) "{'caches': {'c': {}}, 'rules': [{" options "}]}"

static struct base_config config;

static const char *quoted(const char *text)
{
    static char json[1024];
    snprintf(json, sizeof json, "%s", text);
    support_requote(json);
    return json;
}

static const struct base_cache_config *parse(const char *text)
{
    base_config_free(&config);
    assert_ok(base_config_parse("shop.json", quoted(text), &config));
    return config.caches;
}

static void free_config(void)
{
    base_config_free(&config);
}

START_TEST(nothing_is_a_valid_document)
{
    assert_ok(base_config_parse("none", NULL, &config));
    ck_assert(!config.l2.path && !config.bus.broker && !config.cache_count && !config.rule_count);
    ck_assert_uint_eq(config.bus.timeout_ms, 3000);
    parse("{}");
    ck_assert(!config.l2.path && !config.bus.broker && config.memory.watch);
    ck_assert_uint_eq(config.memory.high_percent, 70);
    ck_assert_uint_eq(config.memory.critical_percent, 85);
    ck_assert_uint_eq(config.memory.hysteresis_percent, 5);
}
END_TEST

START_TEST(a_cache_uses_the_tiers_that_there_are)
{
    const struct base_cache_config *cache = parse(CACHE(""));
    ck_assert(!cache->l2 && cache->scope == BASE_SCOPE_HOST && cache->ttl_ms == 0);
    ck_assert(cache->policy == BASE_POLICY_ADAPTIVE && cache->priority == BASE_PRIORITY_NORMAL);
    ck_assert_uint_eq(cache->sweep_interval_ms, 1000);
    ck_assert_uint_eq(cache->load_timeout_ms, 10000);
    ck_assert_uint_eq(cache->max_loads, 64);

    cache = parse("{'caches': {'c': {}}, 'l2': {'path': 'd'}, 'bus': {}}");
    ck_assert(cache->l2 && cache->scope == BASE_SCOPE_FLEET);
    ck_assert_uint_eq(config.l2.max_bytes, 256 * MIB);
    ck_assert_uint_eq(config.bus.max_staleness_ms, 5000);
    ck_assert_str_eq(config.bus.broker, "tcp://127.0.0.1:7480");
}
END_TEST

static const struct {
    const char *json;
    uint64_t max_entries, max_bytes;
} limits[] = {
    {CACHE(""), 0, 64 * MIB},
    {CACHE("'max_entries': 10"), 10, 1024 * MIB},
    {CACHE("'max_size': '2MiB'"), 0, 2 * MIB},
    {CACHE("'max_entries': 'unlimited'"), 0, 0},
    {CACHE("'max_size': 'unlimited'"), 0, 0},
    {CACHE("'max_size': 'unlimited', 'max_entries': 1e3"), 1000, 0},
    {CACHE("'max_size': '2MiB', 'max_entries': 'unlimited'"), 0, 2 * MIB},
};

START_TEST(a_cache_has_a_limit_unless_it_says_otherwise)
{
    const struct base_cache_config *cache = parse(limits[_i].json);
    ck_assert_uint_eq(cache->max_entries, limits[_i].max_entries);
    ck_assert_uint_eq(cache->max_bytes, limits[_i].max_bytes);
}
END_TEST

START_TEST(every_option_of_a_cache_reaches_its_member)
{
    const struct base_cache_config *c = parse(
        "{'l2': {'path': 'd'}, 'caches': {'c': {'policy': 'arc', 'l2_policy': 'fifo',"
        "'priority': 'low', 'ttl': '20s', 'idle_ttl': '1s', 'l1_ttl': '2s', 'not_found_ttl': '3s',"
        "'jitter': '4s', 'sweep_interval': 'off', 'load_timeout': '5s', 'max_loads': 6,"
        "'refresh_after': '7s', 'early_refresh': true, 'stale_while_revalidate': '8s',"
        "'stale_if_error': '9s', 'audit_one_in': 10, 'warm_keys': ['a', 'b\\n'],"
        "'warm_from_l2': true, 'warm_hottest': 11, 'warm_in_background': true,"
        "'warm_interval': '12s'}}}");
    ck_assert(c->policy == BASE_POLICY_ARC && c->l2_policy == BASE_L2_FIFO);
    ck_assert(c->priority == BASE_PRIORITY_LOW && c->sweep_interval_ms == 0);
    ck_assert(c->ttl_ms == 20000 && c->idle_ttl_ms == 1000 && c->l1_ttl_ms == 2000);
    ck_assert(c->not_found_ttl_ms == 3000 && c->jitter_ms == 4000 && c->load_timeout_ms == 5000);
    ck_assert(c->max_loads == 6 && c->refresh_after_ms == 7000 && c->early_refresh);
    ck_assert(c->stale_while_revalidate_ms == 8000 && c->stale_if_error_ms == 9000);
    ck_assert(c->audit_one_in == 10 && c->warm_hottest == 11 && c->warm_interval_ms == 12000);
    ck_assert(c->warm_from_l2 && c->warm_in_background && c->warm_keys.count == 2);
    ck_assert_str_eq(c->warm_keys.items[1], "b\n");
}
END_TEST

START_TEST(what_a_per_entry_ttl_makes_meaningful_is_allowed)
{
    parse(CACHE("'stale_if_error': '1m', 'stale_while_revalidate': '1m', 'early_refresh': true,"
                "'jitter': '1s', 'l1_ttl': '1h', 'refresh_after': '1h'"));
    parse(CACHE("'ttl': '1m', 'l1_ttl': '60s', 'idle_ttl': '1m', 'jitter': '59999ms'"));
}
END_TEST

START_TEST(rules_need_no_bus)
{
    parse("{'rules': [{'topic': 'a', 'cache': 'c', 'key': '{id}', 'clear': false},"
          "{'topic': 'b*', 'cache': 'c', 'tag': 't'}, {'topic': '*', 'cache': 'c', 'clear': true},"
          "{'topic': 'd', 'cache': 'c', 'function': 'f'}], 'caches': {'c': {}}}");
    const char *arguments[] = {"{id}", "t", "", "f"};
    ck_assert_uint_eq(config.rule_count, 4);
    for (size_t i = 0; i < config.rule_count; i++) {
        ck_assert_uint_eq(config.rules[i].action, i);
        ck_assert_str_eq(config.rules[i].argument, arguments[i]);
    }
}
END_TEST

static const struct {
    enum base_quantity kind;
    const char *text;
    uint64_t value;
} quantities[] = {
    {BASE_DURATION, "250ms", 250},          {BASE_DURATION, "1.001s", 1001},
    {BASE_DURATION, "1h30m", 90 * MINUTE},  {BASE_DURATION, "1 h 30 m", 90 * MINUTE},
    {BASE_DURATION, "2d", 2880 * MINUTE},   {BASE_DURATION, "18446744073709551617ms", UINT64_MAX},
    {BASE_SIZE, "1.5GiB", 1536 * MIB},      {BASE_SIZE, "2MB", 2000000},
    {BASE_SIZE, "16777216TiB", UINT64_MAX},
};

START_TEST(quantities_are_exact_and_never_wrap)
{
    uint64_t value = 0;
    assert_ok(base_quantity_parse(quantities[_i].kind, quantities[_i].text, &value));
    ck_assert_uint_eq(value, quantities[_i].value);
}
END_TEST

static const struct {
    const char *json, *message;
} mistakes[] = {
    {"", "the document is empty"},
    {"[]", "the document must be an object"},
    {"{\r\n  'l2': {'path': 'é',}\r\n}", "line 2, column 21: a comma with nothing after it"},
    {"{'caches': {'c': {},\n'c': {}}}", "line 2, column 1: the object already has a member"},
    {"{\n// none\n}", "line 2, column 1: a comment"},
    {"{} {}", "line 1, column 4: more text"},
    {"{'cache': {}}", "cache: unknown key; did you mean 'caches'?"},
    {"{'zzzzzz': 1}", "zzzzzz: unknown key; the keys here are l2, bus, memory, caches, rules"},
    {"{'l2': 'd'}", "l2: must be an object"},
    {"{'l2': {}}", "l2.path: is missing"},
    {"{'l2': {'path': ''}}", "l2.path: the string '' is not allowed; write a string of 1 to"},
    {"{'l2': {'path': 'd', 'max_size': '1KiB'}}", "l2.max_size: the string '1KiB' is not allowed"},
    {"{'bus': {'broker': 'localhost:7480'}}", "bus.broker: 'localhost:7480' is not an endpoint"},
    {"{'bus': {'broker': 'tcp://localhost'}}", "bus.broker: 'tcp://localhost' is not an endpoint"},
    {"{'bus': {'max_staleness': '49ms'}}", "bus.max_staleness: the string '49ms' is not allowed"},
    {"{'bus': {'host_name': 'a\\nb'}}", "bus.host_name: holds a control character"},
    {"{'bus': {'key_file': 'k'}}", "bus.broker_key_file: is missing; bus.key_file and"},
    {"{'memory': {'high_percent': 85}}", "memory.high_percent: 85 must be below memory.critical"},
    {"{'memory': {'high_percent': 5}}", "memory.hysteresis_percent: 5 must be below memory.high"},
    {"{'caches': []}", "caches: must be an object"},
    {"{'caches': {'': {}}}", "caches: a cache"},
    {"{'caches': {'c': null}}", "caches.c: must be an object"},
    {CACHE("'ttl': '30'"), "caches.c.ttl: '30' has no unit; write '30s' or '30m'"},
    {CACHE("'ttl': 30"), "caches.c.ttl: '30' has no unit"},
    {CACHE("'ttl': '30min'"), "caches.c.ttl: '30min' is not a duration; write a number and then"},
    {CACHE("'ttl': '1,5s'"), "caches.c.ttl: '1,5s' is not a duration"},
    {CACHE("'ttl': '1m30'"), "caches.c.ttl: '1m30' is not a duration"},
    {CACHE("'ttl': '-1s'"), "caches.c.ttl: the string '-1s' is not allowed"},
    {CACHE("'ttl': '0s'"), "caches.c.ttl: the string '0s' is not allowed; write '1ms' to '3650d'"},
    {CACHE("'ttl': null"), "caches.c.ttl: null is not allowed"},
    {CACHE("'ttl_ms': 5"), "caches.c.ttl_ms: unknown key; did you mean 'ttl'?"},
    {CACHE("'maxEntries': 5"), "caches.c.maxEntries: unknown key; did you mean 'max_entries'?"},
    {CACHE("'max_size': 1048576"), "caches.c.max_size: '1048576' has no unit; write '1048576B'"},
    {CACHE("'max_entries': 0"), "caches.c.max_entries: the number 0 is not allowed"},
    {CACHE("'max_entries': 1.5"), "caches.c.max_entries: the number 1.5 is not allowed"},
    {CACHE("'max_entries': 1e999"), "caches.c.max_entries: the number inf is not allowed"},
    {CACHE("'max_entries': '10'"), "caches.c.max_entries: the string '10' is not allowed"},
    {CACHE("'policy': 'lr'"), "caches.c.policy: the string 'lr' is not allowed; write 'adaptive', "
                              "'lru', 'lfu', 'fifo', 'random' or 'arc'"},
    {CACHE("'l2': 'false'"), "caches.c.l2: the string 'false' is not allowed; write true or false"},
    {CACHE("'warm_keys': ['a', 2]"), "caches.c.warm_keys: element 1 must be a string"},
    {CACHE("'ttl': '1m', 'l1_ttl': '61s'"), "caches.c.l1_ttl: 61s is longer than caches.c.ttl"},
    {CACHE("'ttl': '1m', 'idle_ttl': '1h'"), "caches.c.idle_ttl: 1h is longer than caches.c.ttl"},
    {CACHE("'ttl': '1m', 'jitter': '60s'"), "caches.c.jitter: 1m is not shorter than caches.c.ttl"},
    {CACHE("'ttl': '1m', 'refresh_after': '1m'"), "caches.c.refresh_after: 1m is not shorter"},
    {CACHE("'l2': false, 'l2_policy': 'fifo'"), "caches.c.l2_policy: needs L2, but caches.c.l2"},
    {CACHE("'l2': false, 'warm_from_l2': true"), "caches.c.warm_from_l2: needs L2, but caches.c"},
    {CACHE("'warm_from_l2': true"), "caches.c.warm_from_l2: needs L2, but there is no l2.path"},
    {CACHE("'scope': 'fleet'"), "caches.c.scope: 'fleet' needs a bus, but there is no bus.broker"},
    {CACHE("'max_entries': 1, 'warm_hottest': 2"), "caches.c.warm_hottest: 2 keys do not fit"},
    {CACHE("'max_entries': 1, 'warm_keys': ['a', 'b']"), "caches.c.warm_keys: 2 keys do not fit"},
    {"{'rules': {}}", "rules: must be an array"},
    {RULE("'cache': 'c', 'key': 'k'"), "rules[0].topic: is missing"},
    {RULE("'topic': 't', 'key': 'k'"), "rules[0].cache: is missing"},
    {RULE("'topic': 't', 'cache': 'd', 'key': 'k'"), "rules[0].cache: there is no cache 'd'"},
    {RULE("'topic': 'a*b', 'cache': 'c', 'key': 'k'"), "rules[0].topic: '*' can only come last"},
    {RULE("'topic': 't', 'cache': 'c', 'clear': false"), "rules[0]: evicts nothing"},
    {RULE("'topic': 't', 'cache': 'c', 'tag': 'k', 'clear': true"),
     "rules[0]: has both 'tag' and 'clear'"},
    {RULE("'topic': 't', 'cache': 'c', 'key': '{id'"), "rules[0].key: a '{' is not closed"},
};

START_TEST(a_mistake_is_named_with_its_file_field_and_reason)
{
    ck_assert_int_eq(base_config_parse("shop.json", quoted(mistakes[_i].json), &config),
                     TIERCE_INVALID);
    char expected[1100];
    snprintf(expected, sizeof expected, "shop.json: %s", quoted(mistakes[_i].message));
    assert_contains(tierce_last_error(), expected);
}
END_TEST

START_TEST(too_many_caches_are_refused)
{
    struct base_buffer json = {0};
    base_buffer_printf(&json, "{\"caches\": {\"c\": {}");
    for (int i = 0; i < BASE_MAX_CACHES; i++)
        base_buffer_printf(&json, ", \"c%d\": {}", i);
    base_buffer_printf(&json, "}}");
    ck_assert_int_eq(base_config_parse("big", json.data, &config), TIERCE_INVALID);
    assert_contains(tierce_last_error(), "there are 256; the limit is 255");
    base_buffer_free(&json);
}
END_TEST

START_TEST(a_path_too_long_for_a_socket_is_refused)
{
    char json[256];
    snprintf(json, sizeof json, "{\"bus\": {\"broker\": \"ipc://%0101d\"}}", 0);
    ck_assert_int_eq(base_config_parse("long", json, &config), TIERCE_INVALID);
    assert_contains(tierce_last_error(), "long: bus.broker: ipc://0");
    assert_contains(tierce_last_error(), "100 bytes at most");
}
END_TEST

START_TEST(a_file_saved_on_windows_reads_like_a_clean_one)
{
    const char *text = quoted(BASE_BOM "\r\n{\r\n\r\n\t'caches': {'c': {'ttl': '1m'}}\r\n}\r\n");
    assert_ok(base_config_read(command_file("shop.json", text), &config));
    ck_assert_uint_eq(config.caches[0].ttl_ms, MINUTE);
}
END_TEST

START_TEST(an_absent_or_endless_file_is_refused)
{
    ck_assert_int_eq(base_config_read("absent.json", &config), TIERCE_INVALID);
    assert_contains(tierce_last_error(), "absent.json: cannot be read: No such file");
    ck_assert_int_eq(base_config_read("/dev/zero", &config), TIERCE_TOO_LARGE);
    assert_contains(tierce_last_error(), "over the limit of 16 MiB");
}
END_TEST

START_TEST(a_cache_added_later_follows_its_document)
{
    parse("{'bus': {}}");
    struct base_cache_config cache;
    assert_ok(base_config_parse_cache(&config, "late", NULL, &cache));
    ck_assert(cache.scope == BASE_SCOPE_FLEET && cache.max_bytes == 64 * MIB);
    ck_assert_str_eq(cache.name, "late");
    base_config_free_cache(&cache);
    ck_assert_int_eq(base_config_parse_cache(&config, "late", quoted("{'ttl': 1}"), &cache),
                     TIERCE_INVALID);
    assert_contains(tierce_last_error(), "caches.late.ttl: ");
}
END_TEST

static const struct {
    const char *name;
    enum base_policy policy;
    uint64_t ttl_ms, idle_ttl_ms, max_entries;
} platform[] = {
    {"feed", BASE_POLICY_ADAPTIVE, 15 * MINUTE, 0, 10000},
    {"network_lookups", BASE_POLICY_ADAPTIVE, 1440 * MINUTE, 0, 0},
    {"api_responses", BASE_POLICY_LRU, 5 * MINUTE, 0, 5000},
    {"sessions", BASE_POLICY_ADAPTIVE, 0, 30 * MINUTE, 0},
    {"quality", BASE_POLICY_ADAPTIVE, 0, 0, 10000},
    {"telemetry", BASE_POLICY_FIFO, 0, 0, 50000},
    {"service_registry", BASE_POLICY_ADAPTIVE, 0, 0, 0},
    {"schema_registry", BASE_POLICY_ADAPTIVE, 0, 0, 0},
    {"glossary", BASE_POLICY_ADAPTIVE, 60 * MINUTE, 0, 2000},
    {"pages", BASE_POLICY_LRU, 30 * MINUTE, 0, 1000},
};

START_TEST(the_example_platform_has_its_ten_caches)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/examples/platform.json", command_source_root);
    assert_ok(base_config_read(path, &config));
    ck_assert_uint_eq(config.cache_count, BASE_COUNT(platform));
    for (size_t i = 0; i < BASE_COUNT(platform); i++) {
        const struct base_cache_config *cache = &config.caches[i];
        ck_assert_str_eq(cache->name, platform[i].name);
        ck_assert_uint_eq(cache->policy, platform[i].policy);
        ck_assert_uint_eq(cache->ttl_ms, platform[i].ttl_ms);
        ck_assert_uint_eq(cache->idle_ttl_ms, platform[i].idle_ttl_ms);
        ck_assert_uint_eq(cache->max_entries, platform[i].max_entries);
        ck_assert_int_eq(cache->max_bytes == 0, strstr(cache->name, "registry") != NULL);
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *suite = support_suite("config", &tests);
    tcase_add_checked_fixture(tests, NULL, free_config);
    tcase_add_test(tests, nothing_is_a_valid_document);
    tcase_add_test(tests, a_cache_uses_the_tiers_that_there_are);
    tcase_add_loop_test(tests, a_cache_has_a_limit_unless_it_says_otherwise, 0, BASE_COUNT(limits));
    tcase_add_test(tests, every_option_of_a_cache_reaches_its_member);
    tcase_add_test(tests, what_a_per_entry_ttl_makes_meaningful_is_allowed);
    tcase_add_test(tests, rules_need_no_bus);
    tcase_add_loop_test(tests, quantities_are_exact_and_never_wrap, 0, BASE_COUNT(quantities));
    tcase_add_loop_test(tests, a_mistake_is_named_with_its_file_field_and_reason, 0,
                        BASE_COUNT(mistakes));
    tcase_add_test(tests, too_many_caches_are_refused);
    tcase_add_test(tests, a_path_too_long_for_a_socket_is_refused);
    tcase_add_test(tests, a_file_saved_on_windows_reads_like_a_clean_one);
    tcase_add_test(tests, an_absent_or_endless_file_is_refused);
    tcase_add_test(tests, a_cache_added_later_follows_its_document);
    tcase_add_test(tests, the_example_platform_has_its_ten_caches);
    return suite;
}
