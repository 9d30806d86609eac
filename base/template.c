/* Templates such as "order:{shop}:{items.sku}", and the keys that one gives for an event.
 *
 * Expansion first builds a table with a row for each key and a column for each field, holding the
 * offset of the field's value in the event. An array stacks its elements' rows; an object pairs
 * every row of one member with every row of the next. So two fields under one array read the same
 * element, and no part of the event is searched once per key. */
#include <stdint.h>
#include <string.h>

#include "base/config.h"
#include "base/event.h"
#include "base/json.h"
#include "base/status.h"

/* ---- Parsing ---- */

struct field {
    const char *before; /* the literal text between the last field and this one */
    const char *path;   /* its names, each terminated, then an empty one */
    const char *source; /* as written, with the braces */
    int source_size;
};

struct pattern {
    struct field fields[BASE_MAX_TEMPLATE_FIELDS];
    size_t count;
    const char *tail;
    char text[2 * (BASE_MAX_TEMPLATE_SIZE + 1)]; /* what the pointers above point into */
};

/* Each of these copies from *from to *to, undoing escapes, and advances both. */

static tierce_status parse_literal(const char **from, char **to)
{
    const char *at = *from;
    for (; *at && (*at != '{' || at[1] == '{'); at++) {
        if (*at == '}' && at[1] != '}')
            return base_fail(TIERCE_INVALID, "a \"}\" closes nothing; write \"}}\" for a brace");
        at += *at == '{' || *at == '}';
        *(*to)++ = *at;
    }
    *(*to)++ = '\0';
    *from = at;
    return TIERCE_OK;
}

static tierce_status parse_path(const char **from, char **to)
{
    const char *at = *from;
    do {
        const char *name = ++at;
        for (; *at != '.' && *at != '}'; at++) {
            if (!*at || *at == '{')
                return base_fail(TIERCE_INVALID, "a \"{\" is not closed; write \"{{\" for a brace");
            at += *at == '\\' && at[1];
            *(*to)++ = *at;
        }
        if (at == name || *name == ' ' || at[-1] == ' ')
            return base_fail(TIERCE_INVALID, "a field's name is empty or has a space at one end; "
                                             "write \"{id}\" or \"{user.id}\"");
        *(*to)++ = '\0';
    } while (*at == '.');
    *(*to)++ = '\0';
    *from = at + 1;
    return TIERCE_OK;
}

static tierce_status parse(const char *at, struct pattern *pattern)
{
    if (!*at || strlen(at) > BASE_MAX_TEMPLATE_SIZE)
        return base_fail(TIERCE_INVALID, "a template takes 1 to %d bytes", BASE_MAX_TEMPLATE_SIZE);
    char *to = pattern->text;
    for (pattern->count = 0;; pattern->count++) {
        pattern->tail = to;
        tierce_status status = parse_literal(&at, &to);
        if (status != TIERCE_OK || !*at)
            return status;
        if (pattern->count == BASE_MAX_TEMPLATE_FIELDS)
            return base_fail(TIERCE_INVALID, "a template takes at most %d fields",
                             BASE_MAX_TEMPLATE_FIELDS);
        struct field *field = &pattern->fields[pattern->count];
        *field = (struct field){.before = pattern->tail, .path = to, .source = at};
        status = parse_path(&at, &to);
        if (status != TIERCE_OK)
            return status;
        field->source_size = (int)(at - field->source);
    }
}

tierce_status base_template_check(const char *template)
{
    struct pattern pattern;
    return parse(template, &pattern);
}

/* ---- The table ---- */

struct table {
    struct pattern pattern;
    const char *json;
    struct base_buffer *cells; /* rows of uint32_t, zero where a field is not yet known */
    size_t rows, rows_made;
};

/* What is left of each field's path, or NULL for a field that lies elsewhere in the event. */
struct paths {
    const char *of[BASE_MAX_TEMPLATE_FIELDS];
};

static uint32_t *row(const struct table *table, size_t index)
{
    return (uint32_t *)table->cells->data + index * table->pattern.count;
}

static void keep_rows(struct table *table, size_t rows)
{
    table->rows = rows;
    table->cells->size = rows * table->pattern.count * sizeof(uint32_t);
}

static tierce_status too_many_keys(void)
{
    return base_fail(TIERCE_TOO_LARGE,
                     "the event gives more than %d keys or %d MiB of them; "
                     "split it, or use a tag",
                     BASE_MAX_EVENT_KEYS, BASE_MAX_EVENT_KEY_BYTES >> 20);
}

/* A key costs a row for each field and for each pairing. Counting those bounds the work even when
 * an empty array later cancels them. */
static tierce_status add_rows(struct table *table, size_t count)
{
    size_t width = table->pattern.count;
    table->rows_made += count;
    if (count > BASE_MAX_EVENT_KEYS || table->rows_made > 2 * width * BASE_MAX_EVENT_KEYS)
        return too_many_keys();
    if (!base_buffer_extend(table->cells, count * width * sizeof(uint32_t)))
        return base_no_memory();
    table->rows += count;
    return TIERCE_OK;
}

/* Replaces the rows from `left` on with every pair of one before `right` and one from there on. */
static tierce_status pair_rows(struct table *table, size_t left, size_t right)
{
    size_t end = table->rows, count = (right - left) * (end - right);
    size_t width = table->pattern.count;
    tierce_status status = add_rows(table, count);
    if (status != TIERCE_OK)
        return status;
    uint32_t *to = row(table, end);
    for (size_t a = left; a < right; a++)
        for (size_t b = right; b < end; b++)
            for (size_t i = 0; i < width; i++)
                *to++ = row(table, a)[i] | row(table, b)[i];
    memmove(row(table, left), row(table, end), count * width * sizeof *to);
    keep_rows(table, left + count);
    return TIERCE_OK;
}

static tierce_status bad_field(const struct table *table, size_t index, const char *reason)
{
    const struct field *field = &table->pattern.fields[index];
    return base_fail(TIERCE_INVALID, "the event's field %.*s %s", field->source_size, field->source,
                     reason);
}

static tierce_status collect(struct table *table, const struct paths *paths, const char *value);

static tierce_status collect_scalar(struct table *table, const struct paths *paths,
                                    const char *value)
{
    tierce_status status = add_rows(table, 1);
    for (size_t i = 0; status == TIERCE_OK && i < table->pattern.count; i++) {
        if (paths->of[i] && (*paths->of[i] || *value == 'n'))
            return bad_field(table, i, *paths->of[i] ? "is missing" : "is null");
        row(table, table->rows - 1)[i] = paths->of[i] ? (uint32_t)(value - table->json) : 0;
    }
    return status;
}

/* Moves the paths that start with `name` out of *paths, and returns what follows it in each. */
static struct paths take_paths(struct paths *paths, const char *name, size_t count)
{
    struct paths taken = {0};
    for (size_t i = 0; i < count; i++) {
        if (paths->of[i] && strcmp(paths->of[i], name) == 0) {
            taken.of[i] = paths->of[i] + strlen(name) + 1;
            paths->of[i] = NULL;
        }
    }
    return taken;
}

static tierce_status collect_object(struct table *table, struct paths paths, const char *object)
{
    size_t first = table->rows, members = 0;
    tierce_status status = TIERCE_OK;
    for (size_t i = 0; status == TIERCE_OK && i < table->pattern.count; i++) {
        const char *name = paths.of[i];
        if (!name)
            continue;
        if (!*name)
            return bad_field(table, i, "is an object; name one of its members");
        const char *value = base_json_member(object, name);
        if (!value)
            return bad_field(table, i, "is missing");
        struct paths inner = take_paths(&paths, name, table->pattern.count);
        size_t next = table->rows;
        status = collect(table, &inner, value);
        if (status == TIERCE_OK && members++)
            status = pair_rows(table, first, next);
    }
    return status;
}

static tierce_status collect(struct table *table, const struct paths *paths, const char *value)
{
    if (*value == '{')
        return collect_object(table, *paths, value);
    if (*value != '[')
        return collect_scalar(table, paths, value);
    tierce_status status = TIERCE_OK;
    for (const char *element = base_json_first(value); element && status == TIERCE_OK;
         element = base_json_next(element))
        status = collect(table, paths, element);
    return status;
}

/* ---- Keys ---- */

/* Writes a row's key behind the table. */
static tierce_status write_key(struct table *table, size_t index)
{
    const struct pattern *pattern = &table->pattern;
    for (size_t i = 0; i < pattern->count; i++) {
        const char *before = pattern->fields[i].before;
        base_buffer_append(table->cells, before, strlen(before));
        if (!base_json_append_scalar(table->cells, table->json + row(table, index)[i]))
            return bad_field(table, i, "is a number too long for a key; send it as a string");
    }
    if (!base_buffer_append(table->cells, pattern->tail, strlen(pattern->tail)))
        return base_no_memory();
    return TIERCE_OK;
}

static tierce_status fill(struct table *table)
{
    if (table->pattern.count == 0) {
        table->rows = 1;
        return TIERCE_OK;
    }
    struct paths paths = {0};
    for (size_t i = 0; i < table->pattern.count; i++)
        paths.of[i] = table->pattern.fields[i].path;
    tierce_status status = collect(table, &paths, base_json_root(table->json));
    return status == TIERCE_OK && table->rows > BASE_MAX_EVENT_KEYS ? too_many_keys() : status;
}

tierce_status base_template_expand(const char *template, const char *json, size_t size,
                                   struct base_buffer *scratch,
                                   void (*emit)(void *arg, const char *key, size_t key_size),
                                   void *arg)
{
    if (size == 0 || *base_json_root(json) != '{')
        return base_fail(TIERCE_INVALID, "the event is not a JSON object");
    struct table table; /* No initializer, which would clear all of the pattern's text. */
    table.json = json;
    table.cells = scratch;
    table.rows = table.rows_made = 0;
    base_buffer_reset(scratch);
    tierce_status status = parse(template, &table.pattern);
    if (status == TIERCE_OK)
        status = fill(&table);

    size_t start = scratch->size, total = 0;
    for (size_t i = 0; status == TIERCE_OK && i < table.rows; i++) {
        scratch->size = start;
        status = write_key(&table, i);
        total += scratch->size - start;
        if (total > BASE_MAX_EVENT_KEY_BYTES)
            status = too_many_keys();
        if (status == TIERCE_OK)
            emit(arg, scratch->data + start, scratch->size - start);
    }
    return status;
}
