#include "base/text.h"

#include <string.h>

#include "base/util.h"

size_t base_bom_size(const char *text, size_t size)
{
    size_t bom_size = sizeof BASE_BOM - 1;
    return size >= bom_size && memcmp(text, BASE_BOM, bom_size) == 0 ? bom_size : 0;
}

size_t base_utf8_size(const char *at, const char *end)
{
    const unsigned char *bytes = (const unsigned char *)at;
    unsigned lead = bytes[0];
    if (lead < 0x80)
        return 1;
    size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    if (lead < 0xC2 || lead > 0xF4 || size > (size_t)(end - at))
        return 0;
    /* The second byte's range rules out overlong forms, surrogates and all past U+10FFFF. */
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < low || bytes[1] > high)
        return 0;
    for (size_t i = 2; i < size; i++)
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
    return size;
}

bool base_is_printable(const char *text, size_t size)
{
    for (const char *at = text, *end = text + size; at < end;) {
        unsigned lead = (unsigned char)*at;
        size_t length = lead < 0x80 ? 1 : base_utf8_size(at, end);
        if (!length || lead < ' ' || lead == 0x7F || (lead == 0xC2 && (unsigned char)at[1] < 0xA0))
            return false;
        at += length;
    }
    return true;
}

void base_append_quoted(struct base_buffer *buffer, const char *text, size_t size)
{
    base_buffer_append(buffer, "\"", 1);
    for (size_t at = 0, length; at < size; at += length) {
        length = base_max(base_utf8_size(text + at, text + size), 1);
        if (!base_is_printable(text + at, length)) {
            /* A control character's number is its last byte. */
            base_buffer_printf(buffer, "\\u%04x", (unsigned char)text[at + length - 1]);
            continue;
        }
        if (text[at] == '"' || text[at] == '\\')
            base_buffer_append(buffer, "\\", 1);
        base_buffer_append(buffer, text + at, length);
    }
    base_buffer_append(buffer, "\"", 1);
}
