/* Keeps HTTP connections and the bodies that they upload within bounds. */
#include "cli/http.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/status.h"
#include "cli/http_routes.h"

enum {
    ROOMY_CONNECTIONS = 1024, /* Each one beyond these displaces the one that is longest idle. */
    MAX_CONNECTIONS = 2048,
    CONNECTION_BYTES = 16 << 10, /* for headers and buffers */
    IDLE_S = 30,
    MAX_BODY_SIZE = 16 << 20,
    MAX_BODIES_SIZE = 64 << 20, /* together */
    SMALL_BODY_SIZE = 8 << 10   /* is taken even then */
};

struct client {
    TAILQ_ENTRY(client) by_activity;
    bool displaced;
    struct cli_http_exchange exchange;
};

struct cli_http {
    const char *address_text;
    struct base_address address;
    struct cli_http_guard guard;
    struct broker *broker;
    struct MHD_Daemon *daemon;
    TAILQ_HEAD(, client) clients; /* longest idle first */
    size_t client_count, bodies_size;
    bool resumed;
};

static void drop_body(struct cli_http *http, struct cli_http_exchange *exchange)
{
    http->bodies_size -= exchange->body.size;
    base_buffer_free(&exchange->body);
}

static void displace_idlest(struct cli_http *http)
{
    struct client *client = TAILQ_FIRST(&http->clients);
    while (client && (client->displaced || client->exchange.waiting))
        client = TAILQ_NEXT(client, by_activity);
    if (!client)
        return;
    client->displaced = true;
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(client->exchange.connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    shutdown(info->connect_fd, SHUT_RDWR);
}

static void on_connection(void *arg, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode what)
{
    struct cli_http *http = arg;
    struct client *client = *context;
    if (what == MHD_CONNECTION_NOTIFY_STARTED) {
        if (http->client_count >= ROOMY_CONNECTIONS)
            displace_idlest(http);
        *context = client = calloc(1, sizeof *client);
        if (!client)
            return;
        client->exchange.connection = connection;
        TAILQ_INSERT_TAIL(&http->clients, client, by_activity);
        http->client_count++;
    } else if (client) {
        TAILQ_REMOVE(&http->clients, client, by_activity);
        http->client_count--;
        free(client);
    }
}

static void on_request_end(void *arg, struct MHD_Connection *connection, void **context,
                           enum MHD_RequestTerminationCode why)
{
    (void)why;
    struct cli_http_exchange *exchange = *context;
    if (!exchange)
        return;
    drop_body(arg, exchange);
    base_buffer_free(&exchange->answer);
    *exchange = (struct cli_http_exchange){connection};
}

static void refuse(struct cli_http *http, struct cli_http_exchange *exchange, unsigned status)
{
    broker_note_refusal(http->broker);
    cli_http_fail(exchange, status);
    drop_body(http, exchange);
}

static void take_upload(struct cli_http *http, struct cli_http_exchange *exchange, const char *data,
                        size_t size)
{
    size_t total = exchange->body.size + size;
    if (total > MAX_BODY_SIZE) {
        base_set_error("a request may have %d bytes at most; split it", MAX_BODY_SIZE);
        refuse(http, exchange, MHD_HTTP_CONTENT_TOO_LARGE);
    } else if ((total > SMALL_BODY_SIZE && http->bodies_size + size > MAX_BODIES_SIZE) ||
               !base_buffer_append(&exchange->body, data, size)) {
        base_set_error("too many large requests are under way; try again");
        refuse(http, exchange, MHD_HTTP_SERVICE_UNAVAILABLE);
    } else {
        http->bodies_size += size;
    }
}

static enum MHD_Result respond(const struct cli_http_exchange *exchange)
{
    if (exchange->answer.failed)
        return MHD_NO;
    struct MHD_Response *response = MHD_create_response_from_buffer(
        exchange->answer.size, exchange->answer.data, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", exchange->type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (exchange->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    enum MHD_Result result = MHD_queue_response(exchange->connection, exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

/* Called for the headers, for each piece of the body, at its end, and after a wait. A refused
 * request's body is read and dropped, or its sender might never see the answer. */
static enum MHD_Result on_request(void *arg, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **context)
{
    (void)version;
    struct cli_http *http = arg;
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!client)
        return MHD_NO;
    TAILQ_REMOVE(&http->clients, client, by_activity);
    TAILQ_INSERT_TAIL(&http->clients, client, by_activity);

    struct cli_http_exchange *exchange = &client->exchange;
    bool unguarded = strcmp(path, "/healthz") == 0; /* so its body must take no room */
    if (!*context) {
        *context = exchange;
        exchange->resumed = &http->resumed;
        unsigned refusal = unguarded ? 0 : cli_http_guard_check(&http->guard, connection);
        if (refusal)
            refuse(http, exchange, refusal);
        return MHD_YES;
    }
    if (*upload_size) {
        if (!exchange->status && !unguarded)
            take_upload(http, exchange, upload, *upload_size);
        *upload_size = 0;
        return MHD_YES;
    }
    if (!exchange->status && !exchange->waiting)
        cli_http_route(http->broker, exchange, method, path);
    drop_body(http, exchange);
    return exchange->waiting ? MHD_YES : respond(exchange);
}

/* A %00 would cut a topic short, and so turn it into another. As a control character it is
 * refused. */
static size_t unescape(void *arg, struct MHD_Connection *connection, char *text)
{
    (void)arg, (void)connection;
    size_t size = MHD_http_unescape(text);
    for (size_t i = 0; i < size; i++)
        if (text[i] == '\0')
            text[i] = '\x01';
    return size;
}

static tierce_status prepare(struct cli_http *http, const struct cli_http_options *options)
{
    if (!base_parse_address(options->address, &http->address))
        return base_fail(TIERCE_INVALID, "--http: \"%s\" is not HOST:PORT or \"off\"",
                         options->address);
    http->guard.loopback = base_is_loopback(http->address.host);
    if (options->token_file)
        return cli_http_guard_read_token(&http->guard, options->token_file);
    if (!http->guard.loopback && !options->insecure)
        return base_fail(TIERCE_INVALID,
                         "--http %s is not on loopback, so anyone who can reach it could empty "
                         "caches; give --token-file, or else --insecure",
                         options->address);
    return TIERCE_OK;
}

tierce_status cli_http_open(const struct cli_http_options *options, struct cli_http **out)
{
    struct cli_http *http = calloc(1, sizeof *http);
    if (!http)
        return base_no_memory();
    http->address_text = options->address;
    TAILQ_INIT(&http->clients);
    tierce_status status = prepare(http, options);
    if (status == TIERCE_OK)
        *out = http;
    else
        cli_http_close(http);
    return status;
}

/* A listening descriptor, or -1 with the reason in *trouble. */
static int open_listener(const struct cli_http *http, const char **trouble)
{
    char port[8];
    snprintf(port, sizeof port, "%u", http->address.port);
    const char *host = strcmp(http->address.host, "*") == 0 ? NULL : http->address.host;
    struct addrinfo hints = {AI_PASSIVE, http->address_text[0] == '[' ? AF_INET6 : AF_INET,
                             SOCK_STREAM};
    struct addrinfo *found = NULL;
    int error = getaddrinfo(host, port, &hints, &found);
    if (error) {
        *trouble = gai_strerror(error);
        return -1;
    }
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool listening = fd >= 0 &&
                     setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                     bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0;
    if (!listening)
        *trouble = strerror(errno);
    if (!listening && fd >= 0)
        close(fd);
    freeaddrinfo(found);
    return listening ? fd : -1;
}

tierce_status cli_http_listen(struct cli_http *http, struct broker *broker)
{
    http->broker = broker;
    const char *trouble = "libmicrohttpd did not start";
    int fd = open_listener(http, &trouble);
    /* clang-format off */
    if (fd >= 0)
        http->daemon = MHD_start_daemon(
            MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, http,
            MHD_OPTION_LISTEN_SOCKET, fd,
            MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
            MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
            MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_S,
            MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
            MHD_OPTION_NOTIFY_COMPLETED, on_request_end, http,
            MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
            MHD_OPTION_END);
    /* clang-format on */
    if (!http->daemon)
        return base_fail(TIERCE_UNAVAILABLE, "cannot serve HTTP on %s: %s", http->address_text,
                         trouble);
    return TIERCE_OK;
}

int cli_http_fd(const struct cli_http *http)
{
    return MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

uint64_t cli_http_timeout_ms(const struct cli_http *http)
{
    if (http->resumed)
        return 0;
    MHD_UNSIGNED_LONG_LONG timeout_ms = 0;
    return MHD_get_timeout(http->daemon, &timeout_ms) == MHD_YES ? timeout_ms : BASE_NEVER;
}

void cli_http_run(struct cli_http *http)
{
    http->resumed = false;
    MHD_run(http->daemon);
}

void cli_http_close(struct cli_http *http)
{
    if (!http)
        return;
    if (http->daemon) {
        /* Waiting clients get their answers. libmicrohttpd aborts if it stops with one suspended,
         * and each run can start more. */
        broker_end_waits(http->broker);
        MHD_run(http->daemon);
        MHD_run(http->daemon);
        broker_end_waits(http->broker);
        MHD_stop_daemon(http->daemon);
    }
    base_buffer_free(&http->guard.token);
    free(http);
}
