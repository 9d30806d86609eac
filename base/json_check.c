/* Decides whether text is JSON, by recursive descent. Each step takes the position of its first
 * byte, and returns the position after its last, or NULL. */
#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"

struct scanner {
    const char *start, *end;
    struct base_json_error *error;
    size_t name_count;
    uint32_t names[BASE_JSON_MAX_MEMBERS]; /* the offsets of the open objects' names */
};

__attribute__((cold)) static const char *refuse(struct scanner *s, const char *at,
                                                const char *reason)
{
    if (at == s->end)
        reason = "the text ends too early";
    else if (*at == '/' || *at == '#')
        reason = "a comment, which JSON does not allow; remove it";
    *s->error = (struct base_json_error){reason, 1, 1};
    for (const char *c = s->start; c < at; c++) {
        if (*c == '\n') {
            s->error->line++;
            s->error->column = 1;
        } else if ((*c & 0xC0) != 0x80) {
            s->error->column++;
        }
    }
    return NULL;
}

static const char *refuse_past_limit(struct scanner *s, const char *at, const char *reason)
{
    refuse(s, at, reason);
    s->error->past_limit = true;
    return NULL;
}

/* Zero at the end, which no step accepts. */
static inline int peek(const struct scanner *s, const char *at)
{
    return at < s->end ? (unsigned char)*at : 0;
}

static inline const char *skip_space(const struct scanner *s, const char *at)
{
    while (at < s->end && *at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

/* The number in "\uXXXX", or -1. */
static long code_unit(const struct scanner *s, const char *at)
{
    char digits[5] = {0};
    if (s->end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    for (int i = 0; i < 4; i++) {
        digits[i] = at[2 + i];
        if (!isxdigit((unsigned char)digits[i]))
            return -1;
    }
    return strtol(digits, NULL, 16);
}

static const char *scan_escape(struct scanner *s, const char *at)
{
    int letter = peek(s, at + 1);
    if (letter && strchr("\"\\/bfnrt", letter))
        return at + 2;
    long unit = code_unit(s, at);
    if (unit < 0)
        return refuse(s, at, "not a JSON escape; write \\\\ for a backslash");
    if (unit == 0)
        return refuse(s, at, "\\u0000 is not allowed");
    if (unit < 0xD800 || unit > 0xDFFF)
        return at + 6;
    long second = code_unit(s, at + 6);
    if (unit > 0xDBFF || second < 0xDC00 || second > 0xDFFF)
        return refuse(s, at, "half of a surrogate pair");
    return at + 12;
}

static inline const char *scan_string(struct scanner *s, const char *at)
{
    for (at++; at;) {
        int c = peek(s, at);
        if (c == '"')
            return at + 1;
        if (c == '\\') {
            at = scan_escape(s, at);
        } else if (c >= ' ' && c < 0x80) {
            at++;
        } else if (c < ' ') {
            at = refuse(s, at, "a control character in a string; escape it, or close the string");
        } else {
            size_t size = base_utf8_size(at, s->end);
            at = size ? at + size : refuse(s, at, "not valid UTF-8");
        }
    }
    return NULL;
}

static inline bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static const char *scan_digits(struct scanner *s, const char *at)
{
    if (!is_digit(peek(s, at)))
        return refuse(s, at, "expected a digit");
    while (is_digit(peek(s, at)))
        at++;
    return at;
}

static const char *scan_number(struct scanner *s, const char *at)
{
    at += *at == '-';
    if (peek(s, at) == '0' && is_digit(peek(s, at + 1)))
        return refuse(s, at, "a number starts with a zero; drop the zero, or write a string");
    at = scan_digits(s, at);
    if (at && peek(s, at) == '.')
        at = scan_digits(s, at + 1);
    if (at && (peek(s, at) == 'e' || peek(s, at) == 'E'))
        at = scan_digits(s, at + 1 + (peek(s, at + 1) == '+' || peek(s, at + 1) == '-'));
    return at;
}

static const char *scan_word(struct scanner *s, const char *at)
{
    const char *word = peek(s, at) == 't' ? "true" : peek(s, at) == 'f' ? "false" : "null";
    size_t size = strlen(word);
    if ((size_t)(s->end - at) < size || memcmp(at, word, size) != 0)
        return refuse(s, at, "expected a value; a string takes double quotes");
    return at + size;
}

static void sift_down(const char *text, uint32_t *heap, size_t root, size_t count)
{
    uint32_t name = heap[root];
    for (size_t child; (child = 2 * root + 1) < count; root = child) {
        if (child + 1 < count && base_json_compare(text + heap[child], text + heap[child + 1]) < 0)
            child++;
        if (base_json_compare(text + name, text + heap[child]) >= 0)
            break;
        heap[root] = heap[child];
    }
    heap[root] = name;
}

/* The later of two equal names, or NULL. A heapsort, since qsort allocates. */
static const char *find_repeat(const char *text, uint32_t *names, size_t count)
{
    for (size_t root = count / 2; root-- > 0;)
        sift_down(text, names, root, count);
    while (count-- > 1) {
        uint32_t greatest = names[0];
        names[0] = names[count];
        sift_down(text, names, 0, count);
        if (base_json_compare(text + greatest, text + names[0]) == 0)
            return text + (greatest > names[0] ? greatest : names[0]);
    }
    return NULL;
}

static const char *scan_value(struct scanner *s, const char *at, int depth);

static const char *scan_member(struct scanner *s, const char *at, int depth)
{
    if (peek(s, at) != '"')
        return refuse(s, at, "expected a member's name in double quotes");
    if (s->name_count == BASE_JSON_MAX_MEMBERS)
        return refuse_past_limit(s, at, "more than 16384 members; use an array");
    s->names[s->name_count++] = (uint32_t)(at - s->start);
    at = scan_string(s, at);
    if (!at)
        return NULL;
    at = skip_space(s, at);
    if (peek(s, at) != ':')
        return refuse(s, at, "expected \":\"");
    return scan_value(s, skip_space(s, at + 1), depth);
}

/* An object or an array. */
static const char *scan_container(struct scanner *s, const char *at, int depth)
{
    if (depth > BASE_JSON_MAX_DEPTH)
        return refuse_past_limit(s, at, "nested more than 64 deep");
    bool object = *at == '{';
    int closer = object ? '}' : ']';
    size_t first = s->name_count;
    at = skip_space(s, at + 1);
    while (peek(s, at) != closer) {
        at = object ? scan_member(s, at, depth) : scan_value(s, at, depth);
        if (!at)
            return NULL;
        const char *comma = at = skip_space(s, at);
        if (peek(s, at) == closer)
            break;
        if (peek(s, at) != ',')
            return refuse(s, at, object ? "expected \",\" or \"}\"" : "expected \",\" or \"]\"");
        at = skip_space(s, at + 1);
        if (peek(s, at) == closer)
            return refuse(s, comma, "a comma with nothing after it; remove it");
    }
    const char *repeat = find_repeat(s->start, s->names + first, s->name_count - first);
    s->name_count = first;
    return repeat ? refuse(s, repeat, "the object already has a member of this name") : at + 1;
}

static const char *scan_value(struct scanner *s, const char *at, int depth)
{
    int c = peek(s, at);
    if (c == '"')
        return scan_string(s, at);
    if (c == '-' || is_digit(c))
        return scan_number(s, at);
    if (c == '{' || c == '[')
        return scan_container(s, at, depth + 1);
    return scan_word(s, at);
}

bool base_json_check(const char *json, size_t size, struct base_json_error *error)
{
    struct scanner s; /* No initializer, which would clear all of `names`. */
    s.start = json;
    s.end = json + size;
    s.error = error;
    s.name_count = 0;
    const char *at = scan_value(&s, skip_space(&s, json), 0);
    if (at && (at = skip_space(&s, at)) != s.end)
        at = refuse(&s, at, "more text after the end of the value");
    return at != NULL;
}
