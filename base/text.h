/* UTF-8: checking it, and quoting any bytes as it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"

#define BASE_BOM "\xEF\xBB\xBF"

/* The size of the byte order mark that the text starts with, or zero. */
size_t base_bom_size(const char *text, size_t size);

/* The size of the valid character at `at`, which is before `end`, or zero. */
size_t base_utf8_size(const char *at, const char *end);

/* Whether it is UTF-8 without control characters. */
bool base_is_printable(const char *text, size_t size);

/* Appends any bytes as a JSON string that is safe to show. A byte that is not UTF-8 comes out as
 * the character of its number. */
void base_append_quoted(struct base_buffer *buffer, const char *text, size_t size);
