/* The text behind a status, kept per thread for tierce_last_error. */
#pragma once

#include "tierce.h"

enum {
    BASE_ERROR_SIZE = 1024
};

/* The arguments may include tierce_last_error(), to add context to it. */
__attribute__((format(printf, 1, 2), cold)) void base_set_error(const char *format, ...);

/* Records the reason and yields `status`. */
#define base_fail(status, ...) (base_set_error(__VA_ARGS__), (status))
#define base_no_memory() base_fail(TIERCE_NO_MEMORY, "out of memory")
