/* Reads a JSON object into a struct, as a table of options directs. */
#include "base/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "base/util.h"

enum {
    MAX_NAME_SIZE = 32 /* of an option */
};

/* ---- Describing ---- */

/* The word at `index` in a list with spaces between, or an empty one past its end. */
static const char *word_at(const char *words, uint64_t index, int *size)
{
    for (; index && *words; index--) {
        words += strcspn(words, " ");
        words += *words == ' ';
    }
    *size = (int)strcspn(words, " ");
    return words;
}

static enum base_quantity quantity_of(const struct base_option *option)
{
    return option->type == BASE_OPTION_SIZE ? BASE_SIZE : BASE_DURATION;
}

static void format_number(const struct base_option *option, uint64_t value,
                          struct base_buffer *text)
{
    if (option->type == BASE_OPTION_COUNT)
        base_buffer_printf(text, "%" PRIu64, value);
    else
        base_buffer_printf(text, "\"%s\"", base_quantity_format(quantity_of(option), value).text);
}

void base_option_format(const struct base_option *option, uint64_t value, struct base_buffer *text)
{
    if (option->type == BASE_OPTION_FLAG) {
        base_buffer_printf(text, "%s", value ? "true" : "false");
    } else if (option->type == BASE_OPTION_CHOICE || (option->words && value == 0)) {
        int size = 0;
        const char *word = word_at(option->words, value, &size);
        base_buffer_printf(text, "\"%.*s\"", size, word);
    } else {
        format_number(option, value, text);
    }
}

void base_option_describe(const struct base_option *option, struct base_buffer *text)
{
    int size = 0;
    switch (option->type) {
    case BASE_OPTION_FLAG:
        base_buffer_printf(text, "true or false");
        break;
    case BASE_OPTION_CHOICE:
        for (uint64_t i = 0; *word_at(option->words, i, &size); i++) {
            bool last = !*word_at(option->words, i + 1, &size);
            base_buffer_printf(text, "%s", i == 0 ? "" : last ? " or " : ", ");
            base_option_format(option, i, text);
        }
        break;
    case BASE_OPTION_TEXT:
        base_buffer_printf(text, "a string of 1 to %" PRIu64 " bytes", option->most);
        break;
    case BASE_OPTION_KEYS:
        base_buffer_printf(text, "an array of up to %" PRIu64 " strings", option->most);
        break;
    case BASE_OPTION_PART:
        break;
    default:
        base_buffer_printf(text, "%s", option->type == BASE_OPTION_COUNT ? "a whole number, " : "");
        format_number(option, option->least, text);
        base_buffer_printf(text, " to ");
        format_number(option, option->most, text);
        if (option->words)
            base_buffer_printf(text, ", or \"%s\"", option->words);
    }
}

/* Fails with the text as the reason, and frees it. */
static tierce_status fail_with(struct base_buffer *text)
{
    tierce_status status =
        text->failed ? base_no_memory() : base_fail(TIERCE_INVALID, "%s", text->data);
    base_buffer_free(text);
    return status;
}

static tierce_status refuse_value(const struct base_option *option, const cJSON *json)
{
    struct base_buffer text = {0};
    if (cJSON_IsString(json))
        base_buffer_printf(&text, "the string \"%.40s\"", json->valuestring);
    else if (cJSON_IsNumber(json))
        base_buffer_printf(&text, "the number %.15g", json->valuedouble);
    else if (cJSON_IsArray(json) || cJSON_IsObject(json))
        base_buffer_printf(&text, "this %s", cJSON_IsArray(json) ? "array" : "object");
    else
        base_buffer_printf(&text, "%s", cJSON_IsNull(json) ? "null" : "a boolean");
    base_buffer_printf(&text, " is not allowed; write ");
    base_option_describe(option, &text);
    return fail_with(&text);
}

/* ---- Unknown names ---- */

/* The edits that turn what was typed into `name`, whatever its case. */
static uint64_t distance(const char *typed, const char *name)
{
    size_t size = strlen(name);
    uint64_t costs[MAX_NAME_SIZE + 1];
    for (size_t i = 0; i <= size; i++)
        costs[i] = i;
    for (; *typed && costs[0] < MAX_NAME_SIZE; typed++) {
        uint64_t diagonal = costs[0]++;
        for (size_t i = 1; i <= size; i++) {
            uint64_t replace = diagonal + (tolower((unsigned char)*typed) != name[i - 1]);
            diagonal = costs[i];
            costs[i] = base_min(replace, base_min(costs[i], costs[i - 1]) + 1);
        }
    }
    return costs[size];
}

/* A near miss, or a name with something added, as "ttl_ms" is. */
static const char *suggest(const struct base_option *table, const char *typed)
{
    const char *best = NULL;
    uint64_t best_cost = UINT64_MAX;
    for (; table->name; table++) {
        size_t size = strlen(table->name);
        uint64_t cost = distance(typed, table->name);
        bool near = cost <= 2 + size / 10 && cost < size;
        if (cost < best_cost && (near || strncmp(typed, table->name, size) == 0)) {
            best = table->name;
            best_cost = cost;
        }
    }
    return best;
}

static tierce_status refuse_name(const struct base_option *table, const char *typed)
{
    const char *suggestion = suggest(table, typed);
    if (suggestion)
        return base_fail(TIERCE_INVALID, "unknown key; did you mean \"%s\"?", suggestion);
    struct base_buffer text = {0};
    base_buffer_printf(&text, "unknown key; the keys here are %s", table->name);
    while ((++table)->name)
        base_buffer_printf(&text, ", %s", table->name);
    return fail_with(&text);
}

/* ---- Values ---- */

static void store(const struct base_option *option, uint64_t value, void *member)
{
    if (option->type == BASE_OPTION_FLAG)
        *(bool *)member = value;
    else if (option->type == BASE_OPTION_CHOICE)
        *(unsigned *)member = (unsigned)value;
    else
        *(uint64_t *)member = value;
}

/* One of the option's words, as its index. */
static bool read_word(const struct base_option *option, const cJSON *json, uint64_t *value)
{
    if (!option->words || !cJSON_IsString(json))
        return false;
    const char *word = NULL;
    int size = 0;
    for (*value = 0; *(word = word_at(option->words, *value, &size)); ++*value)
        if (strncmp(json->valuestring, word, (size_t)size) == 0 && !json->valuestring[size])
            return true;
    return false;
}

static tierce_status read_number(const struct base_option *option, const cJSON *json,
                                 uint64_t *value)
{
    double number = cJSON_IsNumber(json) ? json->valuedouble : -1;
    bool whole = number >= 0 && number < 0x1p53 && number == (double)(uint64_t)number;
    tierce_status status = TIERCE_OK;
    if (option->type == BASE_OPTION_COUNT && whole) {
        *value = (uint64_t)number;
    } else if (option->type != BASE_OPTION_COUNT && cJSON_IsString(json)) {
        status = base_quantity_parse(quantity_of(option), json->valuestring, value);
    } else if (whole) {
        char digits[24]; /* for the advice on a missing unit */
        snprintf(digits, sizeof digits, "%" PRIu64, (uint64_t)number);
        status = base_quantity_parse(quantity_of(option), digits, value);
    } else {
        return refuse_value(option, json);
    }
    if (status != TIERCE_OK && option->words && !whole &&
        !isdigit((unsigned char)*json->valuestring))
        return refuse_value(option, json);
    if (status == TIERCE_OK && (*value < option->least || *value > option->most))
        return refuse_value(option, json);
    return status;
}

static tierce_status set_text(const char *text, char **member)
{
    free(*member);
    *member = strdup(text);
    return *member ? TIERCE_OK : base_no_memory();
}

static tierce_status read_text(const struct base_option *option, const cJSON *json, char **member)
{
    size_t size = cJSON_IsString(json) ? strlen(json->valuestring) : 0;
    if (size < option->least || size > option->most)
        return refuse_value(option, json);
    if (!base_is_printable(json->valuestring, size))
        return base_fail(TIERCE_INVALID, "holds a control character; remove it");
    return set_text(json->valuestring, member);
}

static tierce_status read_keys(const struct base_option *option, const cJSON *json,
                               struct base_strings *keys)
{
    size_t count = (size_t)cJSON_GetArraySize(json);
    if (!cJSON_IsArray(json) || count > option->most)
        return refuse_value(option, json);
    keys->items = calloc(count + 1, sizeof *keys->items);
    tierce_status status = keys->items ? TIERCE_OK : base_no_memory();
    for (const cJSON *key = json->child; key && status == TIERCE_OK; key = key->next) {
        if (!cJSON_IsString(key) || strlen(key->valuestring) > TIERCE_MAX_KEY_SIZE)
            return base_fail(TIERCE_INVALID, "element %zu must be a string of up to %d bytes",
                             keys->count, TIERCE_MAX_KEY_SIZE);
        status = set_text(key->valuestring, &keys->items[keys->count++]);
    }
    return status;
}

static tierce_status read_value(const struct base_option *option, const cJSON *json, void *member)
{
    uint64_t value = 0;
    tierce_status status = TIERCE_OK;
    switch (option->type) {
    case BASE_OPTION_PART:
        return TIERCE_OK;
    case BASE_OPTION_TEXT:
        return read_text(option, json, member);
    case BASE_OPTION_KEYS:
        return read_keys(option, json, member);
    case BASE_OPTION_FLAG:
        value = (uint64_t)cJSON_IsTrue(json);
        status = cJSON_IsBool(json) ? TIERCE_OK : refuse_value(option, json);
        break;
    case BASE_OPTION_CHOICE:
        status = read_word(option, json, &value) ? TIERCE_OK : refuse_value(option, json);
        break;
    default:
        status = read_word(option, json, &value) ? TIERCE_OK : read_number(option, json, &value);
    }
    if (status == TIERCE_OK)
        store(option, value, member);
    return status;
}

/* ---- Tables ---- */

static tierce_status set_defaults(const struct base_option *option, char *target)
{
    tierce_status status = TIERCE_OK;
    for (; option->name && status == TIERCE_OK; option++) {
        void *member = target + option->offset;
        if (option->type == BASE_OPTION_TEXT && option->words)
            status = set_text(option->words, member);
        else if (option->usual)
            store(option, option->usual, member);
    }
    return status;
}

tierce_status base_options_read(const struct base_option *table, const char *path,
                                const cJSON *json, void *target)
{
    if (json && !cJSON_IsObject(json))
        return base_fail(TIERCE_INVALID, "%s%smust be an object, in braces", path,
                         *path ? ": " : "the document ");
    tierce_status status = set_defaults(table, target);
    for (const cJSON *item = json ? json->child : NULL; item && status == TIERCE_OK;
         item = item->next) {
        const struct base_option *option = table;
        while (option->name && strcmp(option->name, item->string) != 0)
            option++;
        status = option->name ? read_value(option, item, (char *)target + option->offset)
                              : refuse_name(table, item->string);
        if (status != TIERCE_OK)
            base_set_error("%s%s%.100s: %s", path, *path ? "." : "", item->string,
                           tierce_last_error());
    }
    return status;
}

void base_options_free(const struct base_option *table, void *target)
{
    for (; table->name; table++) {
        void *member = (char *)target + table->offset;
        if (table->type == BASE_OPTION_TEXT) {
            free(*(char **)member);
        } else if (table->type == BASE_OPTION_KEYS) {
            struct base_strings *keys = member;
            for (size_t i = 0; i < keys->count; i++)
                free(keys->items[i]);
            free(keys->items);
        }
    }
}
