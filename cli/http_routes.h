/* What the broker answers over HTTP, apart from how connections are kept. */
#pragma once

#include "bus/broker/broker.h"
#include "cli/http_guard.h"

/* One request and its answer. Starts as {connection}. */
struct cli_http_exchange {
    struct MHD_Connection *connection;
    struct base_buffer body;

    unsigned status; /* zero until the answer is known */
    const char *type;
    struct base_buffer answer;

    struct bus_position last; /* of the events that it published */
    size_t event_count;
    bool waiting;  /* its connection is suspended until the hosts confirm */
    bool *resumed; /* set afterwards, since libmicrohttpd does not wake its own caller */
};

/* Answers with tierce_last_error. */
void cli_http_fail(struct cli_http_exchange *exchange, unsigned status);

/* Given the whole body, sets the answer or starts `waiting`. */
void cli_http_route(struct broker *broker, struct cli_http_exchange *exchange, const char *method,
                    const char *path);
