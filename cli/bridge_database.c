/* The bridge's connection to PostgreSQL. Statements use libpq's asynchronous calls, since only a
 * deadline of our own shows that a server has gone silent. */
#include "cli/bridge_database.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/util.h"
#include "cli/input.h"

enum {
    MAX_PASSWORD_SIZE = 4096
};

/* ---- Connecting ---- */

/* Leaves the password in password->line, for the caller to free. */
static tierce_status read_password(const char *path, struct cli_lines *password)
{
    if (!path)
        return TIERCE_OK;
    password->file = fopen(path, "re");
    if (!password->file)
        return base_fail(TIERCE_INVALID, "cannot read %s: %s", path, strerror(errno));
    tierce_status status = cli_lines_next(password, MAX_PASSWORD_SIZE);
    fclose(password->file);
    if (status == TIERCE_NOT_FOUND)
        return base_fail(TIERCE_INVALID, "%s holds no password", path);
    return status == TIERCE_OK ? status : base_fail(status, "%s: %s", path, tierce_last_error());
}

/* libpq ends a URI's password at its first "@" or "/". It would take the rest for a host or a
 * database, and name that in its messages. */
static bool may_spill_password(const char *uri)
{
    const char *start = strstr(uri, "://") + strlen("://");
    const char *rest = start + strcspn(start, "@/");
    return *rest && memchr(rest + 1, '@', strcspn(rest + 1, "?"));
}

static bool is_well_formed(const char *database)
{
    bool uri = strstr(database, "postgres://") == database ||
               strstr(database, "postgresql://") == database;
    if (!uri && !strpbrk(database, "=:@"))
        return true;
    PQconninfoOption *parsed = PQconninfoParse(database, NULL);
    bool good = parsed && !(uri && may_spill_password(database));
    PQconninfoFree(parsed);
    return good;
}

tierce_status cli_database_check(const struct cli_bridge_options *options)
{
    /* libpq's own complaint would quote the text, and so perhaps a password. */
    if (!is_well_formed(options->database))
        return base_fail(TIERCE_INVALID,
                         "--database is malformed; write \"host=HOST dbname=NAME user=USER\" or "
                         "\"postgresql://USER@HOST/NAME\", with a password's symbols %%-encoded");
    struct cli_lines password = {0};
    tierce_status status = read_password(options->password_file, &password);
    base_buffer_free(&password.line);
    return status;
}

/* With libpq's first line: the others are guesses, or quote a statement. */
static tierce_status failed(const char *message)
{
    return base_fail(TIERCE_UNAVAILABLE, "PostgreSQL: %.*s", (int)strcspn(message, "\n"), message);
}

/* What ends a session comes as a notice first, and as an error soon after. */
static void ignore_notice(void *arg, const char *message)
{
    (void)arg;
    (void)message;
}

tierce_status cli_database_open(struct cli_database *database)
{
    const struct cli_bridge_options *options = database->options;
    struct cli_lines password = {0};
    tierce_status status = read_password(options->password_file, &password);
    if (status == TIERCE_OK) {
        char timeout_s[24];
        snprintf(timeout_s, sizeof timeout_s, "%" PRIu64,
                 base_min(options->database_timeout_ms / 1000 + 1, INT_MAX));
        /* Those before dbname are defaults that it may override. */
        const char *names[] = {"fallback_application_name",
                               "connect_timeout",
                               "target_session_attrs",
                               "dbname",
                               "password",
                               NULL};
        const char *values[] = {"tierce bridge",   timeout_s,          "read-write",
                                options->database, password.line.data, NULL};
        PGconn *connection = database->connection = PQconnectdbParams(names, values, true);
        if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, true) != 0)
            status = failed(PQerrorMessage(connection));
        else
            PQsetNoticeProcessor(connection, ignore_notice, NULL);
    }
    base_buffer_free(&password.line);
    return status;
}

void cli_database_close(struct cli_database *database)
{
    PQfinish(database->connection);
    database->connection = NULL;
}

/* ---- Talking ---- */

static void take_notifications(struct cli_database *database)
{
    for (PGnotify *note; (note = PQnotifies(database->connection)); PQfreemem(note))
        database->notified = true;
}

/* Sends what it can, and takes in what comes next. TIERCE_TIMEOUT, with no reason set, means that
 * the deadline passed or stop_fd is readable. */
static tierce_status exchange(struct cli_database *database, int stop_fd, uint64_t deadline_ms)
{
    PGconn *connection = database->connection;
    int unsent = PQflush(connection);
    if (unsent < 0)
        return failed(PQerrorMessage(connection));
    uint64_t now_ms = base_real_ms();
    struct pollfd fds[] = {{PQsocket(connection), unsent ? POLLIN | POLLOUT : POLLIN},
                           {stop_fd, POLLIN}};
    if (now_ms >= deadline_ms ||
        poll(fds, BASE_COUNT(fds), (int)base_min(deadline_ms - now_ms, INT_MAX)) == 0 ||
        fds[1].revents)
        return TIERCE_TIMEOUT;
    return PQconsumeInput(connection) ? TIERCE_OK : failed(PQerrorMessage(connection));
}

static tierce_status read_results(struct cli_database *database, PGresult **last)
{
    uint64_t timeout_ms = database->options->database_timeout_ms;
    uint64_t deadline_ms = base_after(base_real_ms(), timeout_ms);
    for (;;) {
        tierce_status status = TIERCE_OK;
        while (status == TIERCE_OK && PQisBusy(database->connection))
            status = exchange(database, -1, deadline_ms);
        if (status == TIERCE_TIMEOUT)
            return base_fail(status, "PostgreSQL did not answer within %" PRIu64 " ms", timeout_ms);
        PGresult *result = status == TIERCE_OK ? PQgetResult(database->connection) : NULL;
        if (!result)
            return status;
        PQclear(*last);
        *last = result;
        if (PQresultStatus(result) == PGRES_FATAL_ERROR)
            return failed(PQresultErrorMessage(result));
    }
}

tierce_status cli_database_run(struct cli_database *database, const char *sql, int count,
                               const char *const *parameters, PGresult **rows)
{
    PGconn *connection = database->connection;
    if (!(count ? PQsendQueryParams(connection, sql, count, NULL, parameters, NULL, NULL, 0)
                : PQsendQuery(connection, sql)))
        return failed(PQerrorMessage(connection));
    PGresult *last = NULL;
    tierce_status status = read_results(database, &last);
    take_notifications(database);
    if (status == TIERCE_OK && rows)
        *rows = last;
    else
        PQclear(last);
    return status;
}

tierce_status cli_database_await(struct cli_database *database, int stop_fd, uint64_t timeout_ms)
{
    uint64_t deadline_ms = base_after(base_real_ms(), timeout_ms);
    tierce_status status = TIERCE_OK;
    while (status == TIERCE_OK && !database->notified) {
        status = exchange(database, stop_fd, deadline_ms);
        take_notifications(database);
    }
    return status == TIERCE_TIMEOUT ? TIERCE_OK : status;
}
