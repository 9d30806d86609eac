/* Turns the configuration document into a struct base_config: its shape, the defaults that depend
 * on other options, and the options that contradict each other. */
#include "base/config.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/event.h"
#include "base/json.h"
#include "base/options.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "base/util.h"

enum {
    MAX_DOCUMENT_SIZE = 16 << 20,
    BYTES_BESIDE_ENTRIES = 1 << 30, /* the limit of a cache that counts only its entries */
    FIELD_PATH_SIZE = BASE_MAX_NAME_SIZE + 16
};

#define invalid(...) base_fail(TIERCE_INVALID, __VA_ARGS__)

static const cJSON *member(const cJSON *json, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(json, name);
}

/* cJSON alone would let much through, and cannot say what is wrong. */
static tierce_status parse_json(const char *text, size_t size, cJSON **json)
{
    if (size > MAX_DOCUMENT_SIZE)
        return base_fail(TIERCE_TOO_LARGE, "the document is over the limit of %d MiB",
                         MAX_DOCUMENT_SIZE >> 20);
    size_t bom_size = base_bom_size(text, size);
    text += bom_size;
    size -= bom_size;
    if (strspn(text, " \t\r\n") == size)
        return invalid("the document is empty; write {} for the defaults");
    if (strlen(text) != size)
        return invalid("the document holds a zero byte, as UTF-16 does; save it as UTF-8");
    struct base_json_error error;
    if (!base_json_check(text, size, &error))
        return invalid("line %zu, column %zu: %s", error.line, error.column, error.reason);
    *json = cJSON_Parse(text);
    return *json ? TIERCE_OK : base_no_memory();
}

/* ---- Caches ---- */

/* A duration that could never take effect, because the entry's TTL ends first. */
static tierce_status check_against_ttl(const char *path, const struct base_cache_config *cache)
{
    const struct {
        const char *name;
        uint64_t value_ms;
        bool may_equal;
    } shorter[] = {
        {"l1_ttl", cache->l1_ttl_ms, true},
        {"idle_ttl", cache->idle_ttl_ms, true},
        {"jitter", cache->jitter_ms, false},
        {"refresh_after", cache->refresh_after_ms, false},
    };
    for (size_t i = 0; cache->ttl_ms && i < BASE_COUNT(shorter); i++)
        if (shorter[i].value_ms >= cache->ttl_ms + shorter[i].may_equal)
            return invalid("%s.%s: %s is %s %s.ttl, which is %s; shorten the one or lengthen the "
                           "other",
                           path, shorter[i].name,
                           base_quantity_format(BASE_DURATION, shorter[i].value_ms).text,
                           shorter[i].may_equal ? "longer than" : "not shorter than", path,
                           base_quantity_format(BASE_DURATION, cache->ttl_ms).text);
    return TIERCE_OK;
}

static tierce_status check_cache(const struct base_config *config, const char *path,
                                 const cJSON *json, const struct base_cache_config *cache)
{
    if (!cache->l2 && (cache->warm_from_l2 || member(json, "l2_policy")))
        return invalid("%s.%s: needs L2, but %s.l2 is false; remove one of them", path,
                       cache->warm_from_l2 ? "warm_from_l2" : "l2_policy", path);
    if (cache->warm_from_l2 && !config->l2.path)
        return invalid("%s.warm_from_l2: needs L2, but there is no l2.path; add that, or remove "
                       "this",
                       path);
    if (cache->scope == BASE_SCOPE_FLEET && member(json, "scope") && !config->bus.broker)
        return invalid("%s.scope: \"fleet\" needs a bus, but there is no bus.broker; add that, or "
                       "write \"host\"",
                       path);
    uint64_t warmed = base_max(cache->warm_hottest, cache->warm_keys.count);
    if (cache->max_entries && warmed > cache->max_entries)
        return invalid("%s.%s: %" PRIu64 " keys do not fit in %s.max_entries, which is %" PRIu64
                       "; warm fewer, or raise the limit",
                       path, warmed == cache->warm_hottest ? "warm_hottest" : "warm_keys", warmed,
                       path, cache->max_entries);
    return check_against_ttl(path, cache);
}

static tierce_status read_cache(const struct base_config *config, const char *name,
                                const cJSON *json, struct base_cache_config *cache)
{
    size_t size = strlen(name);
    if (size == 0 || size > BASE_MAX_NAME_SIZE || !base_is_printable(name, size))
        return invalid("caches: a cache's name takes 1 to %d bytes of UTF-8 without control "
                       "characters, unlike \"%.40s\"",
                       BASE_MAX_NAME_SIZE, name);
    cache->name = strdup(name);
    if (!cache->name)
        return base_no_memory();
    char path[FIELD_PATH_SIZE];
    snprintf(path, sizeof path, "caches.%s", name);
    tierce_status status = base_options_read(base_cache_options, path, json, cache);
    if (status == TIERCE_OK)
        status = check_cache(config, path, json, cache);

    if (member(json, "max_entries") && !member(json, "max_size"))
        cache->max_bytes = cache->max_entries ? BYTES_BESIDE_ENTRIES : 0;
    if (!config->bus.broker)
        cache->scope = BASE_SCOPE_HOST;
    if (!config->l2.path)
        cache->l2 = false;
    return status;
}

static tierce_status read_caches(const cJSON *json, struct base_config *config)
{
    if (!cJSON_IsObject(json))
        return invalid("caches: must be an object, such as {\"pages\": {\"ttl\": \"30m\"}}");
    int count = cJSON_GetArraySize(json);
    if (count > BASE_MAX_CACHES)
        return invalid("caches: there are %d; the limit is %d", count, BASE_MAX_CACHES);
    config->caches = calloc((size_t)count + 1, sizeof *config->caches);
    tierce_status status = config->caches ? TIERCE_OK : base_no_memory();
    for (const cJSON *item = json->child; item && status == TIERCE_OK; item = item->next)
        status = read_cache(config, item->string, item, &config->caches[config->cache_count++]);
    return status;
}

/* ---- Rules ---- */

const char *const base_rule_action_names[] = {"key", "tag", "clear", "function"};

static tierce_status check_rule(const struct base_config *config, const char *path,
                                const struct base_rule_options *rule)
{
    if (!rule->topic || !rule->cache)
        return invalid("%s.%s: is missing; every rule needs one", path,
                       rule->topic ? "cache" : "topic");
    const char *star = strchr(rule->topic, '*');
    if (star && star[1])
        return invalid("%s.topic: \"*\" can only come last, where it matches any ending", path);
    for (size_t i = 0; i < config->cache_count; i++)
        if (strcmp(config->caches[i].name, rule->cache) == 0)
            return TIERCE_OK;
    return invalid("%s.cache: there is no cache \"%s\"; add it under \"caches\"", path,
                   rule->cache);
}

static tierce_status pick_action(const char *path, const struct base_rule_options *written,
                                 struct base_rule *rule)
{
    const char *const *names = base_rule_action_names;
    const char *arguments[] = {
        [BASE_RULE_KEY] = written->key,
        [BASE_RULE_TAG] = written->tag,
        [BASE_RULE_CLEAR] = written->clear ? "" : NULL,
        [BASE_RULE_FUNCTION] = written->function,
    };
    const char *argument = NULL;
    for (size_t i = 0; i < BASE_COUNT(arguments); i++) {
        if (arguments[i] && argument)
            return invalid("%s: has both \"%s\" and \"%s\"; write a rule for each", path,
                           names[rule->action], names[i]);
        if (arguments[i]) {
            argument = arguments[i];
            rule->action = (enum base_rule_action)i;
        }
    }
    if (!argument)
        return invalid("%s: evicts nothing; give it \"key\", \"tag\", \"function\" or "
                       "\"clear\": true",
                       path);
    if ((written->key || written->tag) && base_template_check(argument) != TIERCE_OK)
        return invalid("%s.%s: %s", path, names[rule->action], tierce_last_error());
    rule->topic = strdup(written->topic);
    rule->cache = strdup(written->cache);
    rule->argument = strdup(argument);
    return rule->topic && rule->cache && rule->argument ? TIERCE_OK : base_no_memory();
}

static tierce_status read_rule(const cJSON *json, struct base_config *config)
{
    char path[FIELD_PATH_SIZE];
    snprintf(path, sizeof path, "rules[%zu]", config->rule_count);
    struct base_rule_options written = {0};
    tierce_status status = base_options_read(base_rule_options, path, json, &written);
    if (status == TIERCE_OK)
        status = check_rule(config, path, &written);
    if (status == TIERCE_OK)
        status = pick_action(path, &written, &config->rules[config->rule_count++]);
    base_options_free(base_rule_options, &written);
    return status;
}

static tierce_status read_rules(const cJSON *json, struct base_config *config)
{
    if (!cJSON_IsArray(json))
        return invalid("rules: must be an array, in square brackets");
    int count = cJSON_GetArraySize(json);
    if (count > BASE_MAX_RULES)
        return invalid("rules: there are %d; the limit is %d", count, BASE_MAX_RULES);
    config->rules = calloc((size_t)count + 1, sizeof *config->rules);
    tierce_status status = config->rules ? TIERCE_OK : base_no_memory();
    for (const cJSON *item = json->child; item && status == TIERCE_OK; item = item->next)
        status = read_rule(item, config);
    return status;
}

/* ---- The document ---- */

static tierce_status read_l2(const cJSON *json, struct base_l2_config *l2)
{
    tierce_status status = base_options_read(base_l2_options, "l2", json, l2);
    if (status == TIERCE_OK && json && !l2->path)
        return invalid("l2.path: is missing; name the directory that the host's processes share");
    return status;
}

static tierce_status read_bus(const cJSON *json, struct base_bus_config *bus)
{
    tierce_status status = base_options_read(base_bus_options, "bus", json, bus);
    if (status != TIERCE_OK)
        return status;
    struct base_address address = {0};
    if (base_parse_endpoint(bus->broker, &address) != TIERCE_OK)
        return address.path ? invalid("bus.broker: %s", tierce_last_error())
                            : invalid("bus.broker: \"%s\" is not an endpoint; write "
                                      "\"tcp://HOST:PORT\" or \"ipc://PATH\"",
                                      bus->broker);
    if (!bus->key_file != !bus->broker_key_file)
        return invalid("bus.%s: is missing; bus.key_file and bus.broker_key_file go together",
                       bus->key_file ? "broker_key_file" : "key_file");
    if (!json) {
        free(bus->broker);
        bus->broker = NULL;
    }
    return TIERCE_OK;
}

static tierce_status read_memory(const cJSON *json, struct base_memory_config *memory)
{
    tierce_status status = base_options_read(base_memory_options, "memory", json, memory);
    if (status == TIERCE_OK && memory->high_percent >= memory->critical_percent)
        return invalid("memory.high_percent: %" PRIu64
                       " must be below memory.critical_percent, which is %" PRIu64,
                       memory->high_percent, memory->critical_percent);
    if (status == TIERCE_OK && memory->hysteresis_percent >= memory->high_percent)
        return invalid("memory.hysteresis_percent: %" PRIu64
                       " must be below memory.high_percent, which is %" PRIu64,
                       memory->hysteresis_percent, memory->high_percent);
    return status;
}

/* Each part may depend on those before it, wherever they stand in the text. */
static tierce_status read_document(const cJSON *json, struct base_config *config)
{
    tierce_status status = base_options_read(base_document_options, "", json, config);
    if (status == TIERCE_OK)
        status = read_l2(member(json, "l2"), &config->l2);
    if (status == TIERCE_OK)
        status = read_bus(member(json, "bus"), &config->bus);
    if (status == TIERCE_OK)
        status = read_memory(member(json, "memory"), &config->memory);
    if (status == TIERCE_OK && member(json, "caches"))
        status = read_caches(member(json, "caches"), config);
    if (status == TIERCE_OK && member(json, "rules"))
        status = read_rules(member(json, "rules"), config);
    return status;
}

static tierce_status parse_document(const char *source, const char *text, size_t size,
                                    struct base_config *config)
{
    *config = (struct base_config){0};
    cJSON *json = NULL;
    tierce_status status = text ? parse_json(text, size, &json) : TIERCE_OK;
    if (status == TIERCE_OK)
        status = read_document(json, config);
    cJSON_Delete(json);
    if (status != TIERCE_OK) {
        base_config_free(config);
        base_set_error("%s: %s", source, tierce_last_error());
    }
    return status;
}

tierce_status base_config_parse(const char *source, const char *json, struct base_config *config)
{
    return parse_document(source, json, json ? strlen(json) : 0, config);
}

tierce_status base_config_read(const char *path, struct base_config *config)
{
    *config = (struct base_config){0};
    struct base_buffer text = {0};
    int error = base_buffer_read_file(&text, path, MAX_DOCUMENT_SIZE);
    tierce_status status = error == ENOMEM ? base_no_memory()
                           : error ? invalid("%s: cannot be read: %s", path, strerror(error))
                                   : parse_document(path, text.data, text.size, config);
    base_buffer_free(&text);
    return status;
}

tierce_status base_config_parse_cache(const struct base_config *config, const char *name,
                                      const char *json, struct base_cache_config *cache)
{
    *cache = (struct base_cache_config){0};
    cJSON *options = NULL;
    tierce_status status = json ? parse_json(json, strlen(json), &options) : TIERCE_OK;
    if (status == TIERCE_OK)
        status = read_cache(config, name, options, cache);
    else
        base_set_error("caches.%.127s: %s", name, tierce_last_error());
    cJSON_Delete(options);
    if (status != TIERCE_OK)
        base_config_free_cache(cache);
    return status;
}

void base_config_free_cache(struct base_cache_config *cache)
{
    free(cache->name);
    base_options_free(base_cache_options, cache);
    *cache = (struct base_cache_config){0};
}

void base_config_free(struct base_config *config)
{
    for (size_t i = 0; i < config->cache_count; i++)
        base_config_free_cache(&config->caches[i]);
    for (size_t i = 0; i < config->rule_count; i++) {
        free(config->rules[i].topic);
        free(config->rules[i].cache);
        free(config->rules[i].argument);
    }
    free(config->caches);
    free(config->rules);
    base_options_free(base_l2_options, &config->l2);
    base_options_free(base_bus_options, &config->bus);
    *config = (struct base_config){0};
}
