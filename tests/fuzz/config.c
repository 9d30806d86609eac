/* The input is a configuration, and then a cache's part of one. It is only parsed, never opened. */
#include <stdlib.h>
#include <string.h>

#include "base/event.h"
#include "base/options.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

/* Each number is within its bounds, and reads back from the way that it is shown. */
static void check_numbers(const struct base_option *table, const void *values)
{
    for (const struct base_option *option = table; option->name; option++) {
        if (option->type != BASE_OPTION_COUNT && option->type != BASE_OPTION_SIZE &&
            option->type != BASE_OPTION_DURATION)
            continue;
        uint64_t value;
        memcpy(&value, (const char *)values + option->offset, sizeof value);
        require((value >= option->least && value <= option->most) || (!value && option->words));
        if (value == option->usual)
            continue;

        struct base_buffer text = {0};
        base_buffer_printf(&text, "{\"%s\": ", option->name);
        base_option_format(option, value, &text);
        base_buffer_printf(&text, "}");
        cJSON *json = cJSON_Parse(text.data);
        struct base_option alone[2] = {*option};
        alone[0].offset = 0;
        uint64_t again = 0;
        require(json && base_options_read(alone, "", json, &again) == TIERCE_OK && again == value);
        cJSON_Delete(json);
        base_buffer_free(&text);
    }
}

static void check_cache(const struct base_config *config, const struct base_cache_config *cache)
{
    size_t size = strlen(cache->name);
    require(size && size <= BASE_MAX_NAME_SIZE && base_is_printable(cache->name, size));
    require(!cache->l2 || config->l2.path);
    require(cache->scope == BASE_SCOPE_HOST || config->bus.broker);
    for (size_t i = 0; i < cache->warm_keys.count; i++)
        require(strlen(cache->warm_keys.items[i]) <= TIERCE_MAX_KEY_SIZE);
    check_numbers(base_cache_options, cache);
}

/* The host's registry relies on these. */
static void check_rule(const struct base_config *config, const struct base_rule *rule)
{
    require(base_topic_check(rule->topic, strlen(rule->topic)) == TIERCE_OK);
    require(strlen(rule->argument) <= BASE_MAX_TEMPLATE_SIZE);
    require(rule->action > BASE_RULE_TAG || base_template_check(rule->argument) == TIERCE_OK);
    size_t named = 0;
    for (size_t i = 0; i < config->cache_count; i++)
        named += strcmp(config->caches[i].name, rule->cache) == 0;
    require(named == 1);
}

static bool accepted(tierce_status status, const char *error_start)
{
    if (status == TIERCE_OK)
        return true;
    require(status == TIERCE_INVALID || status == TIERCE_TOO_LARGE);
    require(strncmp(tierce_last_error(), error_start, strlen(error_start)) == 0);
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    require(text);
    struct base_config config;
    if (accepted(base_config_parse("input", text, &config), "input: ")) {
        check_numbers(base_l2_options, &config.l2);
        check_numbers(base_bus_options, &config.bus);
        check_numbers(base_memory_options, &config.memory);
        for (size_t i = 0; i < config.cache_count; i++)
            check_cache(&config, &config.caches[i]);
        for (size_t i = 0; i < config.rule_count; i++)
            check_rule(&config, &config.rules[i]);
    }
    struct base_cache_config cache;
    if (accepted(base_config_parse_cache(&config, "added", text, &cache), "caches.added")) {
        check_cache(&config, &cache);
        base_config_free_cache(&cache);
    }
    base_config_free(&config);
    free(text);
    return 0;
}
