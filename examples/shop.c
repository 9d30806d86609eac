/* A pre-fork HTTP server that reads products through Tierce from PostgreSQL.
 *
 *     shop CONFIG ADDRESS PORT        PGHOST and the like name the database
 *
 * It holds no code for invalidation: a trigger and the bridge see to that. docs/postgres.md shows
 * how to run it. Each worker answers one request at a time, so nothing here needs a lock. */
#include <arpa/inet.h>
#include <errno.h>
#include <libpq-fe.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tierce.h>
#include <unistd.h>

enum {
    WORKERS = 4,
    IDLE_TIMEOUT_S = 10
};

static tierce_cache *products;
static PGconn *database; /* each worker's own, from its first miss on */

static _Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "shop: %s: %s\n", what, why);
    _exit(EXIT_FAILURE);
}

/* ---- The origin ---- */

static PGresult *select_product(const char *id)
{
    if (PQstatus(database) != CONNECTION_OK) {
        PQfinish(database);
        database = PQconnectdb("connect_timeout=3 tcp_user_timeout=5000 keepalives_idle=5");
    }
    return PQexecParams(database, "SELECT row_to_json(products) FROM products WHERE id = $1", 1,
                        NULL, &id, NULL, NULL, 0);
}

static tierce_status load_product(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)arg;
    char id[32];
    snprintf(id, sizeof id, "%.*s", (int)key_size, (const char *)key);
    PGresult *rows = select_product(id);
    if (PQstatus(database) != CONNECTION_OK) { /* The server may have restarted since last time. */
        PQclear(rows);
        rows = select_product(id);
    }
    tierce_status status = TIERCE_NOT_FOUND;
    if (PQresultStatus(rows) != PGRES_TUPLES_OK)
        status = tierce_reply_error(reply, PQerrorMessage(database));
    else if (PQntuples(rows))
        status = tierce_reply_value(reply, PQgetvalue(rows, 0, 0), (size_t)PQgetlength(rows, 0, 0));
    PQclear(rows);
    return status;
}

/* ---- A worker ---- */

static enum MHD_Result respond(struct MHD_Connection *client, unsigned code, tierce_tier tier,
                               char *json)
{
    static const char *const tiers[] = {"none", "l1", "l2", "origin"};
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(json), json, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", "application/json");
    MHD_add_response_header(response, "X-Tier", tiers[tier]);
    enum MHD_Result queued = MHD_queue_response(client, code, response);
    MHD_destroy_response(response);
    return queued;
}

/* The id must be spelled as events spell it: nothing would ever invalidate the key "007". */
static const char *product_key(const char *path)
{
    const char *id = strrchr(path, '/');
    char proper[64];
    snprintf(proper, sizeof proper, "/products/%lld", id ? strtoll(id + 1, NULL, 10) : 0);
    return id && strcmp(path, proper) == 0 ? id + 1 : NULL;
}

static enum MHD_Result answer(void *value_arg, struct MHD_Connection *client, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **context)
{
    (void)version, (void)upload, (void)upload_size, (void)context;
    tierce_value *value = value_arg;
    const char *key = product_key(path);
    if (!key || strcmp(method, "GET") != 0)
        return respond(client, 400, TIERCE_TIER_NONE, "{\"error\":\"ask for GET /products/ID\"}");

    tierce_status status = tierce_get(products, key, strlen(key), value);
    if (status == TIERCE_OK)
        return respond(client, 200, value->tier, value->data);
    if (status == TIERCE_NOT_FOUND)
        return respond(client, 404, value->tier, "{\"error\":\"no such product\"}");
    fprintf(stderr, "shop: product %s: %s\n", key, tierce_last_error());
    return respond(client, 503, TIERCE_TIER_NONE, "{\"error\":\"try again later\"}");
}

static pid_t start_worker(tierce *handle, int listener, const sigset_t *signals)
{
    pid_t pid = fork();
    if (pid < 0)
        die("fork", strerror(errno));
    if (pid > 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    tierce_value value = {0};
    struct MHD_Daemon *server =
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, &value,
                         MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_TIMEOUT,
                         IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (!server)
        die("cannot serve HTTP", strerror(errno));
    sigwait(signals, &(int){0});
    MHD_stop_daemon(server);
    tierce_value_free(&value);
    tierce_close(handle);
    PQfinish(database);
    _exit(EXIT_SUCCESS);
}

/* ---- The parent ---- */

static int listen_on(const char *host, const char *port)
{
    char *end = NULL;
    unsigned long number = strtoul(port, &end, 10);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)number)};
    if (inet_pton(AF_INET, host, &address.sin_addr) != 1 || *end || !number || number > UINT16_MAX)
        die("cannot listen", "give an IPv4 address and a port, such as 127.0.0.1 8081");
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, SOMAXCONN))
        die("cannot listen", strerror(errno));
    return listener;
}

static void print_log(void *arg, tierce_log_level level, const char *message)
{
    (void)arg;
    if (level >= TIERCE_LOG_INFO)
        fprintf(stderr, "shop: %s\n", message);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        die("usage", "shop CONFIG ADDRESS PORT");
    int listener = listen_on(argv[2], argv[3]);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    /* Opened once, before the forks. */
    tierce *handle = NULL;
    if (tierce_open_file(argv[1], &(tierce_options){.on_log = print_log}, &handle) != TIERCE_OK)
        die("cannot open the cache", tierce_last_error());
    products = tierce_cache_named(handle, "products");
    if (!products || tierce_set_origin(products, load_product, NULL) != TIERCE_OK)
        die(argv[1], "it needs a cache named \"products\"");

    /* Starts the workers, and replaces any that ends. */
    pid_t workers[WORKERS] = {0};
    for (int received = SIGCHLD; received == SIGCHLD; sigwait(&signals, &received))
        for (int i = 0; i < WORKERS; i++)
            if (!workers[i] || waitpid(workers[i], NULL, WNOHANG) > 0)
                workers[i] = start_worker(handle, listener, &signals);

    for (int i = 0; i < WORKERS; i++) {
        kill(workers[i], SIGTERM);
        waitpid(workers[i], NULL, 0);
    }
    tierce_close(handle);
    return EXIT_SUCCESS;
}
