/* Decides which HTTP requests the broker serves. */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "tierce.h"

/* Starts as {0}. */
struct cli_http_guard {
    struct base_buffer token; /* empty if none is asked for */
    bool loopback;            /* the server listens there */
};

tierce_status cli_http_guard_read_token(struct cli_http_guard *guard, const char *path);

/* Zero, or the HTTP status to refuse with; then tierce_last_error says why. */
unsigned cli_http_guard_check(const struct cli_http_guard *guard,
                              struct MHD_Connection *connection);
