/* tierce check: validates a configuration, and shows what an event would evict under it. */
#include <cJSON.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "base/config.h"
#include "base/event.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/fields.h"
#include "cli/input.h"

/* cJSON's calls do nothing to a NULL parent, so one flag serves for every allocation. */
struct report {
    cJSON *root, *values;
    bool failed;
};

static cJSON *added(struct report *report, cJSON *item)
{
    report->failed |= !item;
    return item;
}

static void add_value(void *arg, const char *key, size_t key_size)
{
    (void)key_size;
    struct report *report = arg;
    cJSON *value = cJSON_CreateString(key);
    if (!cJSON_AddItemToArray(report->values, value)) {
        cJSON_Delete(value);
        report->failed = true;
    }
}

static void add_eviction(struct report *report, cJSON *evictions, const struct base_rule *rule,
                         size_t index, const char *event)
{
    cJSON *item = cJSON_CreateObject();
    if (!cJSON_AddItemToArray(evictions, item)) {
        cJSON_Delete(item);
        report->failed = true;
        return;
    }
    tierce_status status = TIERCE_OK;
    report->values = added(report, cJSON_CreateArray());
    if (rule->action == BASE_RULE_FUNCTION) {
        add_value(report, rule->argument, 0);
    } else if (rule->action != BASE_RULE_CLEAR) {
        struct base_buffer scratch = {0};
        status =
            base_template_expand(rule->argument, event, strlen(event), &scratch, add_value, report);
        base_buffer_free(&scratch);
    }
    const char *action =
        base_rule_action_names[status == TIERCE_OK ? rule->action : BASE_RULE_CLEAR];
    added(report, cJSON_AddNumberToObject(item, "rule", (double)index));
    added(report, cJSON_AddStringToObject(item, "cache", rule->cache));
    added(report, cJSON_AddStringToObject(item, "action", action));
    if (status != TIERCE_OK)
        added(report, cJSON_AddStringToObject(item, "reason", tierce_last_error()));
    if (status != TIERCE_OK || rule->action == BASE_RULE_CLEAR ||
        !cJSON_AddItemToObjectCS(item, "values", report->values))
        cJSON_Delete(report->values);
    report->failed |= status == TIERCE_NO_MEMORY;
}

static tierce_status add_evictions(struct report *report, const struct base_config *config,
                                   const char *topic, const char *argument)
{
    struct base_buffer input = {0};
    const char *event = argument;
    size_t size = strlen(argument);
    tierce_status status = TIERCE_OK;
    if (strcmp(argument, "-") == 0) {
        status = cli_read_input("-", &input, BASE_MAX_EVENT_SIZE + sizeof BASE_BOM);
        event = input.data;
        size = input.size;
    }
    if (status == TIERCE_OK) {
        size_t bom_size = base_bom_size(event, size);
        event += bom_size;
        status = base_event_check(topic, strlen(topic), event, size - bom_size);
    }
    if (status == TIERCE_OK) {
        cJSON *evictions = added(report, cJSON_AddArrayToObject(report->root, "evictions"));
        for (size_t i = 0; i < config->rule_count; i++)
            if (base_topic_matches(config->rules[i].topic, topic, strlen(topic)))
                add_eviction(report, evictions, &config->rules[i], i, event);
    }
    base_buffer_free(&input);
    return status;
}

static tierce_status print_json(const cJSON *json)
{
    char *text = cJSON_PrintUnformatted(json);
    if (!text)
        return base_no_memory();
    puts(text);
    free(text);
    return TIERCE_OK;
}

/* A value that would be invisible, or could forge a line, is shown as a JSON string. */
static tierce_status print_eviction(const cJSON *item)
{
    const char *cache = cli_string(item, "cache"), *action = cli_string(item, "action");
    const char *reason = cJSON_GetStringValue(cli_member(item, "reason"));
    const cJSON *values = cli_member(item, "values");
    if (!values)
        printf("%s: clear%s%s\n", cache, reason ? ", because " : "", reason ? reason : "");
    else if (!values->child)
        printf("%s: nothing, because an array is empty\n", cache);
    tierce_status status = TIERCE_OK;
    for (const cJSON *value = values ? values->child : NULL; value && status == TIERCE_OK;
         value = value->next) {
        const char *text = value->valuestring;
        printf("%s: %s ", cache, action);
        if (*text && *text != '"' && base_is_printable(text, strlen(text)))
            puts(text);
        else
            status = print_json(value);
    }
    return status;
}

static tierce_status print_evictions(const cJSON *evictions)
{
    if (!evictions->child)
        puts("No rule matches this topic.");
    tierce_status status = TIERCE_OK;
    for (const cJSON *item = evictions->child; item && status == TIERCE_OK; item = item->next)
        status = print_eviction(item);
    return status;
}

/* `event` is NULL, or the topic and the JSON. */
static tierce_status check(const char *path, char **event, bool as_json)
{
    struct base_config config;
    struct report report = {.root = cJSON_CreateObject()};
    tierce_status status = base_config_read(path, &config);
    if (status == TIERCE_OK && event)
        status = add_evictions(&report, &config, event[0], event[1]);
    added(&report, cJSON_AddBoolToObject(report.root, "valid", status == TIERCE_OK));
    if (status == TIERCE_OK) {
        added(&report, cJSON_AddNumberToObject(report.root, "caches", (double)config.cache_count));
        added(&report, cJSON_AddNumberToObject(report.root, "rules", (double)config.rule_count));
    } else {
        added(&report, cJSON_AddStringToObject(report.root, "error", tierce_last_error()));
    }

    if (report.failed || (as_json && print_json(report.root) != TIERCE_OK))
        status = base_no_memory();
    else if (!as_json && status == TIERCE_OK && event)
        status = print_evictions(cli_member(report.root, "evictions"));
    else if (!as_json && status == TIERCE_OK)
        printf("%s is valid: %zu cache%s, %zu rule%s\n", path, config.cache_count,
               config.cache_count == 1 ? "" : "s", config.rule_count,
               config.rule_count == 1 ? "" : "s");
    cJSON_Delete(report.root);
    base_config_free(&config);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"json", no_argument, NULL, 'j'}, {0}};
    const char *path = NULL;
    bool as_json = false;
    for (int option; (option = getopt_long(argc, argv, ":", options, NULL)) != -1;) {
        if (option == 'c')
            path = optarg;
        else if (option == 'j')
            as_json = true;
        else
            return cli_bad_option(option, argv);
    }
    if (!path)
        return cli_usage("name the configuration with --config FILE");
    if (argc != optind && argc != optind + 2)
        return cli_usage("give both a TOPIC and its JSON, in quotes, or neither");
    return cli_exit_status(check(path, argc == optind ? NULL : argv + optind, as_json));
}

const struct cli_command cli_check_command = {
    .name = "check",
    .summary = "Validate a configuration, and show what an event would evict",
    .help = "Usage: tierce check --config FILE [--json] [TOPIC JSON]\n"
            "\n"
            "Validates a configuration. Given an event too, shows the keys and tags that its\n"
            "rules would evict, the caches that they would clear and the functions that they\n"
            "would call. With - for JSON, the event is standard input. Nothing is opened,\n"
            "published or evicted.\n"
            "\n"
            "  --config FILE  the configuration\n"
            "  --json         print the result as JSON\n",
    .run = run,
};
