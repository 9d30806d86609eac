/* Reads a JSON object that base_json_check has passed. Nothing here tests for the end of the text:
 * the object's closing brace stops every loop. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"

static const char *skip_space(const char *at)
{
    while ((unsigned char)*at <= ' ')
        at++;
    return at;
}

static const char *skip_string(const char *at)
{
    for (at++; *at != '"'; at++)
        at += *at == '\\';
    return at + 1;
}

static bool ends_scalar(char c)
{
    return c <= ' ' || c == ',' || c == ']' || c == '}';
}

static const char *skip_scalar(const char *at)
{
    while (!ends_scalar(*at))
        at++;
    return at;
}

static const char *skip_value(const char *at)
{
    if (*at != '"' && *at != '{' && *at != '[')
        return skip_scalar(at);
    int depth = 0;
    do {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? skip_string(at) : at + 1;
    } while (depth);
    return at;
}

const char *base_json_root(const char *json)
{
    return skip_space(json);
}

const char *base_json_first(const char *array)
{
    const char *at = skip_space(array + 1);
    return *at == ']' || *at == '}' ? NULL : at;
}

const char *base_json_next(const char *element)
{
    const char *at = skip_space(skip_value(element));
    return *at == ',' ? skip_space(at + 1) : NULL;
}

/* ---- Strings ---- */

/* A string's bytes in UTF-8, with its escapes undone. */
struct decoder {
    const char *at;
    uint32_t pending; /* what is left of an escaped character, lowest byte first */
};

static uint32_t read_code_unit(struct decoder *d)
{
    char digits[5] = {0};
    memcpy(digits, d->at + 2, 4);
    d->at += 6;
    return (uint32_t)strtoul(digits, NULL, 16);
}

static uint32_t read_escape(struct decoder *d)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (d->at[1] != 'u') {
        d->at += 2;
        return (uint32_t)meanings[strchr(letters, d->at[-1]) - letters];
    }
    uint32_t point = read_code_unit(d);
    if (point >= 0xD800 && point <= 0xDBFF)
        point = 0x10000 + ((point & 0x3FF) << 10 | (read_code_unit(d) & 0x3FF));
    if (point < 0x80)
        return point;
    int trailing = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    uint32_t bytes = 0;
    for (int i = 0; i < trailing; i++, point >>= 6)
        bytes = bytes << 8 | 0x80 | (point & 0x3F);
    return bytes << 8 | ((0xFF80 >> trailing) & 0xFF) | point;
}

/* Zero at the closing quote. A checked string holds no other. */
static inline int next_byte(struct decoder *d)
{
    if (!d->pending) {
        if (*d->at != '\\')
            return *d->at == '"' ? 0 : (unsigned char)*d->at++;
        d->pending = read_escape(d);
    }
    int byte = (int)(d->pending & 0xFF);
    d->pending >>= 8;
    return byte;
}

int base_json_compare(const char *a, const char *b)
{
    for (struct decoder left = {a + 1}, right = {b + 1};;) {
        int byte = next_byte(&left), difference = byte - next_byte(&right);
        if (difference || !byte)
            return difference;
    }
}

static bool string_is(const char *string, const char *text)
{
    for (struct decoder d = {string + 1}; next_byte(&d) == (unsigned char)*text; text++)
        if (!*text)
            return true;
    return false;
}

const char *base_json_member(const char *object, const char *name)
{
    for (const char *member = base_json_first(object); member;) {
        const char *value = skip_space(skip_space(skip_string(member)) + 1);
        if (string_is(member, name))
            return value;
        member = base_json_next(value);
    }
    return NULL;
}

/* Undoing escapes never lengthens a string. */
static void append_string(struct base_buffer *buffer, const char *string)
{
    char *to = base_buffer_extend(buffer, (size_t)(skip_string(string) - string));
    if (!to)
        return;
    for (struct decoder d = {string + 1}; (*to = (char)next_byte(&d));)
        to++;
    buffer->size = (size_t)(to - buffer->data);
}

/* ---- Numbers ---- */

/* The value is 0.DIGITS times ten to the power of `point`. No zero is first or last in DIGITS. */
struct decimal {
    char digits[BASE_JSON_MAX_NUMBER_SIZE];
    int count, point;
};

static void read_decimal(const char *at, const char *end, struct decimal *number)
{
    bool fraction = false;
    for (; at < end && *at != 'e' && *at != 'E'; at++) {
        if (*at == '.') {
            fraction = true;
        } else if (*at != '0' || number->count) {
            number->digits[number->count++] = *at;
            number->point += !fraction;
        } else {
            number->point -= fraction;
        }
    }
    if (at < end) {
        /* Any exponent past `far` makes the number too long, and so cannot need to be exact. */
        long far = 4L * BASE_JSON_MAX_NUMBER_SIZE, exponent = strtol(at + 1, NULL, 10);
        number->point += (int)(exponent > far ? far : exponent < -far ? -far : exponent);
    }
    while (number->count && number->digits[number->count - 1] == '0')
        number->count--;
}

static bool append_number(struct base_buffer *buffer, const char *at, const char *end)
{
    if (end - at > BASE_JSON_MAX_NUMBER_SIZE)
        return false;
    bool negative = *at == '-';
    struct decimal number = {0};
    read_decimal(at + negative, end, &number);
    if (!number.count) {
        negative = false;
        number.point = 1;
    }
    int first = number.point > 0 ? 0 : number.point - 1;
    int last = number.count > number.point ? number.count : number.point;
    int size = negative + last - first + (last > number.point);
    if (size > BASE_JSON_MAX_NUMBER_SIZE)
        return false;
    char *to = base_buffer_extend(buffer, (size_t)size);
    if (to && negative)
        *to++ = '-';
    for (int i = first; to && i < last; i++) {
        if (i == number.point)
            *to++ = '.';
        *to++ = (char)(i >= 0 && i < number.count ? number.digits[i] : '0');
    }
    return true;
}

bool base_json_append_scalar(struct base_buffer *buffer, const char *value)
{
    if (*value == '"')
        append_string(buffer, value);
    else if (*value == 't' || *value == 'f')
        base_buffer_append(buffer, value, (size_t)(skip_scalar(value) - value));
    else
        return append_number(buffer, value, skip_scalar(value));
    return true;
}
