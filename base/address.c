#include "base/address.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "base/status.h"

enum {
    SCHEME_SIZE = sizeof "tcp://" - 1,

    /* The broker listens at the path with this ending too. */
    MAX_PATH_SIZE = sizeof((struct sockaddr_un){0}).sun_path - sizeof ".events"
};

bool base_parse_address(const char *text, struct base_address *address)
{
    *address = (struct base_address){0};
    const char *colon = strrchr(text, ':');
    if (!colon || colon[1 + strspn(colon + 1, "0123456789")] != '\0')
        return false;
    unsigned long port = strtoul(colon + 1, NULL, 10);
    size_t size = (size_t)(colon - text);
    bool bracketed = text[0] == '[' && colon[-1] == ']';
    if (bracketed) {
        text++;
        size -= 2;
    }
    if (port == 0 || port > UINT16_MAX || size == 0 || size >= sizeof address->host ||
        strcspn(text, bracketed ? " /;[]" : " /;[]:") < size)
        return false;
    memcpy(address->host, text, size);
    address->port = (unsigned)port;
    return true;
}

tierce_status base_parse_endpoint(const char *endpoint, struct base_address *address)
{
    if (strncmp(endpoint, "tcp://", SCHEME_SIZE) == 0 &&
        base_parse_address(endpoint + SCHEME_SIZE, address))
        return TIERCE_OK;
    if (strncmp(endpoint, "ipc://", SCHEME_SIZE) != 0 || !endpoint[SCHEME_SIZE])
        return base_fail(TIERCE_INVALID,
                         "\"%s\" is not an endpoint; write tcp://HOST:PORT or ipc://PATH",
                         endpoint);
    *address = (struct base_address){.path = endpoint + SCHEME_SIZE};
    if (strlen(address->path) > MAX_PATH_SIZE)
        return base_fail(TIERCE_INVALID, "%s: a socket's path may have %d bytes at most", endpoint,
                         MAX_PATH_SIZE);
    return TIERCE_OK;
}

bool base_is_loopback(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    return strcmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}
