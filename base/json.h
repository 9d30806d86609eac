/* A strict JSON scanner that works in place. It refuses whatever two readers could take in two
 * ways: invalid UTF-8, \u0000, half a surrogate pair, a repeated member and trailing text. */
#pragma once

#include "base/buffer.h"

enum {
    BASE_JSON_MAX_DEPTH = 64,
    BASE_JSON_MAX_MEMBERS = 16384, /* of an object and those around it, together */
    BASE_JSON_MAX_NUMBER_SIZE = 128
};

struct base_json_error {
    const char *reason;
    size_t line, column; /* from 1, in characters */
    bool past_limit;
};

/* The text is under 4 GiB and need not be terminated. Allocates nothing. */
bool base_json_check(const char *json, size_t size, struct base_json_error *error);

/* ---- Walking a checked object. A value is a pointer to its first byte. ---- */

const char *base_json_root(const char *json);

/* An array's first element, and the one after `element`, or NULL. */
const char *base_json_first(const char *array);
const char *base_json_next(const char *element);

/* The value of the member with this name, or NULL. */
const char *base_json_member(const char *object, const char *name);

/* Appends a string's characters, "true", "false", or a number's exact value in plain decimal: no
 * exponent, no zeros that change nothing, no sign on zero. False for a number that takes more than
 * BASE_JSON_MAX_NUMBER_SIZE characters either way. */
bool base_json_append_scalar(struct base_buffer *buffer, const char *value);

/* Orders two strings by what they mean, whatever their escapes. */
int base_json_compare(const char *a, const char *b);
