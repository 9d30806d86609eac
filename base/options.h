/* The options of the configuration, each declared once. Parsing, defaults, bounds and the reference
 * in docs/configuration.md all come from the rows in option_table.c. */
#pragma once

#include <cJSON.h>

#include "base/buffer.h"
#include "base/config.h"

enum base_option_type {
    BASE_OPTION_FLAG,     /* bool */
    BASE_OPTION_COUNT,    /* uint64_t */
    BASE_OPTION_SIZE,     /* uint64_t */
    BASE_OPTION_DURATION, /* uint64_t */
    BASE_OPTION_CHOICE,   /* an enum, in the order of the words */
    BASE_OPTION_TEXT,     /* char * */
    BASE_OPTION_KEYS,     /* struct base_strings */
    BASE_OPTION_PART      /* left to the caller */
};

struct base_option {
    const char *name; /* NULL after a table's last row */
    size_t offset;
    enum base_option_type type;
    uint64_t least, most; /* of a number, of a text's bytes, or of a list's keys */
    uint64_t usual;       /* the default */
    const char *words;    /* the choices, the word for a number's zero, or a text's default */
    const char *help;
};

/* A rule as it is written, before its one action is picked. */
struct base_rule_options {
    char *topic, *cache, *key, *tag, *function;
    bool clear;
};

extern const struct base_option base_document_options[], base_l2_options[], base_bus_options[],
    base_memory_options[], base_cache_options[], base_rule_options[];

/* Sets the zeroed *target to the defaults, then to the members of `json`, which may be NULL. Errors
 * start with `path`. Call base_options_free even after a failure. */
tierce_status base_options_read(const struct base_option *table, const char *path,
                                const cJSON *json, void *target);
void base_options_free(const struct base_option *table, void *target);

/* Appends what the option takes, such as "a duration from 1ms to 1h". */
void base_option_describe(const struct base_option *option, struct base_buffer *text);

/* Appends a value, as it would be written, of an option that is neither text nor a list. */
void base_option_format(const struct base_option *option, uint64_t value, struct base_buffer *text);
