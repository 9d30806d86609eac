/* The bearer token, and the defences against web pages. A page can make its visitor's browser send
 * a request to a loopback port, but cannot keep the browser from saying so. */
#include "cli/http_guard.h"

#include <errno.h>
#include <string.h>

#include "base/address.h"
#include "base/status.h"
#include "cli/input.h"

enum {
    MIN_TOKEN_SIZE = 16,
    MAX_TOKEN_SIZE = 1024
};

tierce_status cli_http_guard_read_token(struct cli_http_guard *guard, const char *path)
{
    struct cli_lines lines = {fopen(path, "re")};
    if (!lines.file)
        return base_fail(TIERCE_INVALID, "cannot read %s: %s", path, strerror(errno));
    bool found = cli_lines_next(&lines, MAX_TOKEN_SIZE) == TIERCE_OK;
    fclose(lines.file);
    guard->token = lines.line;
    if (!found || guard->token.size < MIN_TOKEN_SIZE || strpbrk(guard->token.data, " \t"))
        return base_fail(TIERCE_INVALID,
                         "%s must hold a token of %d to %d characters without spaces; make one "
                         "with \"tierce keygen --token\"",
                         path, MIN_TOKEN_SIZE, MAX_TOKEN_SIZE);
    return TIERCE_OK;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static bool starts_with(const char *text, const char *start)
{
    return text && strncasecmp(text, start, strlen(start)) == 0;
}

/* Takes as long wherever the first difference is. */
static bool has_token(const struct base_buffer *token, const char *authorization)
{
    static const char scheme[] = "Bearer ";
    if (!starts_with(authorization, scheme) ||
        strlen(authorization) != strlen(scheme) + token->size)
        return false;
    volatile unsigned difference = 0;
    for (size_t i = 0; i < token->size; i++)
        difference |= (unsigned char)(token->data[i] ^ authorization[strlen(scheme) + i]);
    return difference == 0;
}

/* Any other name may be one that a web site has pointed at loopback. */
static bool names_loopback(const char *host)
{
    char with_port[BASE_HOST_SIZE];
    snprintf(with_port, sizeof with_port, "%s:80", host);
    struct base_address address;
    return (base_parse_address(host, &address) || base_parse_address(with_port, &address)) &&
           base_is_loopback(address.host);
}

unsigned cli_http_guard_check(const struct cli_http_guard *guard, struct MHD_Connection *connection)
{
    const char *site = header(connection, "Sec-Fetch-Site");
    if (header(connection, "Origin") || (site && strcmp(site, "none") != 0))
        return base_fail(MHD_HTTP_FORBIDDEN, "requests from web pages are refused");
    if (guard->token.size) {
        if (has_token(&guard->token, header(connection, "Authorization")))
            return 0;
        return base_fail(MHD_HTTP_UNAUTHORIZED, "send the header \"Authorization: Bearer TOKEN\"");
    }
    const char *host = header(connection, "Host");
    if (guard->loopback && host && !names_loopback(host))
        return base_fail(MHD_HTTP_FORBIDDEN,
                         "without --token-file, the Host header must be localhost or a loopback "
                         "address");
    /* The two types in which an old browser's form can carry JSON without an Origin. */
    const char *type = header(connection, "Content-Type");
    if (starts_with(type, "text/plain") || starts_with(type, "multipart/"))
        return base_fail(MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                         "send the header \"Content-Type: application/json\"");
    return 0;
}
