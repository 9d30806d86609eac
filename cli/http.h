/* The broker's HTTP server. It runs on the broker's thread, between its steps. */
#pragma once

#include "bus/broker/broker.h"

struct cli_http_options {
    const char *address;    /* "HOST:PORT" */
    const char *token_file; /* or NULL */
    bool insecure;          /* listen beyond loopback without a token */
};

struct cli_http;

/* Checks the options and reads the token, but does not listen yet. */
tierce_status cli_http_open(const struct cli_http_options *options, struct cli_http **out);
tierce_status cli_http_listen(struct cli_http *http, struct broker *broker);

/* Call cli_http_run when the descriptor is readable, or the timeout is zero. */
int cli_http_fd(const struct cli_http *http);
uint64_t cli_http_timeout_ms(const struct cli_http *http);
void cli_http_run(struct cli_http *http);

/* Before the broker closes. */
void cli_http_close(struct cli_http *http);
