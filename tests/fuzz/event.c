/* The input is a template, a newline and an event. Whatever the scanner accepts, cJSON must read
 * in the same way, and a template must give as many keys as cJSON's tree says. */
#include "base/event.h"

#include <cJSON.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

static void compare_scalar(const char *value, const cJSON *item)
{
    struct base_buffer text = {0};
    if (!base_json_append_scalar(&text, value))
        require(cJSON_IsNumber(item));
    else if (cJSON_IsString(item))
        require(strcmp(text.data, item->valuestring) == 0 && strlen(text.data) == text.size);
    else if (cJSON_IsNumber(item))
        require(strtod(text.data, NULL) == item->valuedouble && !strpbrk(text.data, "eE+"));
    else
        require(strcmp(text.data, cJSON_IsTrue(item) ? "true" : "false") == 0);
    base_buffer_free(&text);
}

static void compare(const char *value, const cJSON *item)
{
    require(value && (*value == '{') == cJSON_IsObject(item) &&
            (*value == '[') == cJSON_IsArray(item));
    require((*value == 'n') == cJSON_IsNull(item));
    if (*value == '{') {
        /* A repeated name would lead to the first of its values. */
        for (const cJSON *member = item->child; member; member = member->next) {
            require(cJSON_GetObjectItemCaseSensitive(item, member->string) == member);
            compare(base_json_member(value, member->string), member);
        }
    } else if (*value == '[') {
        const char *element = base_json_first(value);
        for (const cJSON *child = item->child; child; child = child->next) {
            compare(element, child);
            element = base_json_next(element);
        }
        require(!element);
    } else if (*value != 'n') {
        compare_scalar(value, item);
    }
}

/* cJSON reads no more than 63 characters of a number. */
static bool may_have_long_number(const char *json, size_t size)
{
    size_t run = 0;
    for (size_t i = 0; i < size && run < 63; i++)
        run = strchr("0123456789+-.eE", json[i]) ? run + 1 : 0;
    return run == 63;
}

static void count_key(void *count, const char *key, size_t key_size)
{
    require(strlen(key) == key_size);
    ++*(size_t *)count;
}

/* The scalars at a path of plain names that ends in "}". */
static size_t count_scalars(const cJSON *item, const char *path)
{
    size_t count = 0, size = strcspn(path, ".}");
    for (const cJSON *child = item->child; child; child = child->next)
        if (cJSON_IsArray(item))
            count += count_scalars(child, path);
        else if (strlen(child->string) == size && memcmp(child->string, path, size) == 0)
            count += count_scalars(child, path + size + (path[size] == '.'));
    return count + !(cJSON_IsArray(item) || cJSON_IsObject(item));
}

static void expand(const char *template, const char *json, size_t size, const cJSON *tree)
{
    struct base_buffer scratch = {0};
    size_t count = 0;
    tierce_status status = base_template_expand(template, json, size, &scratch, count_key, &count);
    base_buffer_free(&scratch);
    require(status == TIERCE_OK || status == TIERCE_INVALID || status == TIERCE_TOO_LARGE);
    require(count <= BASE_MAX_EVENT_KEYS);
    require(status != TIERCE_OK || base_template_check(template) == TIERCE_OK);
    const char *field = strchr(template, '{');
    if (status == TIERCE_OK && tree && (!field || !strpbrk(field + 1, "{\\")))
        require(count == (field ? count_scalars(tree, field + 1) : 1));
}

/* Any bytes can be shown as a string that the scanner accepts. */
static void quote(const char *text, size_t size)
{
    struct base_buffer json = {0};
    struct base_json_error error;
    base_append_quoted(&json, text, strnlen(text, size));
    require(base_json_check(json.data, json.size, &error));
    base_buffer_free(&json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data, *newline = memchr(text, '\n', size);
    const char *json = newline ? newline + 1 : text;
    char *template = strndup(text, newline ? (size_t)(newline - text) : 0);
    require(template);
    base_template_check(template);
    quote(text, size);

    size -= (size_t)(json - text);
    if (base_event_check("t", 1, json, size) == TIERCE_OK) {
        cJSON *tree = NULL;
        if (!may_have_long_number(json, size)) {
            tree = cJSON_ParseWithLength(json, size);
            require(tree);
            compare(base_json_root(json), tree);
        }
        expand(template, json, size, tree);
        cJSON_Delete(tree);
    }
    free(template);
    return 0;
}
