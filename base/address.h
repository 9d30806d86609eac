/* Addresses and endpoints, as people write them. Nothing here resolves a name. */
#pragma once

#include "tierce.h"

#define BASE_DEFAULT_BROKER "tcp://127.0.0.1:7480"

enum {
    BASE_HOST_SIZE = 256
};

struct base_address {
    char host[BASE_HOST_SIZE]; /* without brackets */
    unsigned port;
    const char *path; /* for ipc://, and NULL otherwise; points into the endpoint */
};

/* "HOST:PORT" or "[IPV6]:PORT". */
bool base_parse_address(const char *text, struct base_address *address);

/* "tcp://" and an address, or "ipc://" and a path. A path too long is set, but refused. */
tierce_status base_parse_endpoint(const char *endpoint, struct base_address *address);

/* Whether the host is "localhost" or a loopback address. */
bool base_is_loopback(const char *host);
