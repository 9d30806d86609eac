/* The bridge at work. One thread.
 *
 * A batch is one transaction: lock some rows, publish them, and only then delete them. Whatever
 * fails, the answer is to drop the connection, which gives the rows back. So an event may be
 * published twice, but is never lost. No position is kept, since ids commit in any order: the work
 * left is whatever the table holds. */
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/config.h"
#include "base/event.h"
#include "base/log.h"
#include "base/status.h"
#include "base/util.h"
#include "cli/bridge_database.h"
#include "cli/service.h"

enum {
    BATCH_ROWS = 4096,
    BATCH_BYTES = 4 << 20, /* of events; a batch takes no further row once it has this many */
    SWEEP_MS = 1000,       /* the longest before the bridge looks at the lowest ids again */
    GRACE_MS = 1000,       /* for a batch, beyond its wait for the broker */
    FIRST_NAP_MS = 5,      /* between batches, while writers are busy */
    LAST_NAP_MS = 50,
    FIRST_RETRY_MS = 50,
    LAST_RETRY_MS = 1000
};

/* A text that is over its limit comes as NULL, and only its size is fetched. */
enum {
    COLUMN_ID,
    COLUMN_TOPIC,
    COLUMN_TOPIC_SIZE,
    COLUMN_EVENT,
    COLUMN_EVENT_SIZE
};

enum outcome {
    FOUND_NONE,
    MOVED_ALL, /* that it could see */
    MORE_LEFT
};

static const struct base_log logger = {cli_service_log};

struct bridge {
    const struct cli_connection *broker;
    struct cli_database database;
    int stop_fd;

    /* A backlog is swept in the order of its ids, so that each batch starts past the dead index
     * entries of those before it. */
    int64_t after_id;
    uint64_t sweep_ends_ms;

    bool may_sleep; /* It holds CLI_BRIDGE_SLEEP_LOCK. */
    uint64_t nap_ms;

    char trouble[BASE_ERROR_SIZE]; /* the failure last logged; empty once a batch has succeeded */
    uint64_t retry_ms, published;

    struct bus_message messages[BATCH_ROWS];
};

/* ---- Connecting ---- */

/* The timeouts free the rows of a bridge that has hung or been cut off. The planner, which last
 * saw an empty table, must still use the index on a backlog. A delete lost in a crash only repeats
 * events. A database that does not know its encoding must not fail a batch for one row's bytes. */
static tierce_status prepare_session(struct bridge *bridge)
{
    uint64_t statement_ms = base_min(bridge->database.options->database_timeout_ms, INT_MAX);
    uint64_t batch_ms = base_min(base_after(GRACE_MS, bridge->broker->config.timeout_ms), INT_MAX);
    char sql[1024];
    snprintf(sql, sizeof sql,
             "SET statement_timeout = %" PRIu64 "; SET tcp_user_timeout = %" PRIu64 ";"
             "SET idle_in_transaction_session_timeout = %" PRIu64 "; SET tcp_keepalives_idle = 10;"
             "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;"
             "SET synchronous_commit = off; SET default_transaction_isolation = 'read committed';"
             "SELECT set_config('client_encoding', CASE getdatabaseencoding()"
             "    WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false);"
             "LISTEN " CLI_BRIDGE_CHANNEL,
             statement_ms, batch_ms, batch_ms);
    return cli_database_run(&bridge->database, sql, 0, NULL, NULL);
}

/* Fails with the complaint if the query gives no row. */
static tierce_status require(struct bridge *bridge, const char *sql, const char *complaint)
{
    PGresult *rows = NULL;
    tierce_status status = cli_database_run(&bridge->database, sql, 0, NULL, &rows);
    if (status == TIERCE_OK && PQntuples(rows) == 0)
        status = base_fail(TIERCE_UNAVAILABLE, "the database \"%s\" %s",
                           PQdb(bridge->database.connection), complaint);
    PQclear(rows);
    return status;
}

/* The broker comes first, so that a bridge without one takes no rows from a bridge with one. */
static tierce_status connect_both(struct bridge *bridge)
{
    struct base_buffer answer = {0};
    tierce_status status =
        bus_status(bridge->broker->bus, bridge->broker->config.timeout_ms, &answer);
    base_buffer_free(&answer);
    if (status == TIERCE_OK)
        status = cli_database_open(&bridge->database);
    if (status == TIERCE_OK)
        status = prepare_session(bridge);
    if (status == TIERCE_OK)
        status = require(bridge, "SELECT WHERE to_regclass('tierce.outbox') IS NOT NULL",
                         "has no outbox; run what \"tierce bridge postgres --print-sql\" prints");
    if (status == TIERCE_OK)
        status = require(bridge,
                         "SELECT pg_advisory_lock_shared(" CLI_BRIDGE_PRESENCE_LOCK ")"
                         " FROM tierce.format WHERE version = " CLI_BRIDGE_FORMAT,
                         "has an outbox of another format; use the tierce that made it");
    return status;
}

/* ---- One batch ---- */

static tierce_status lock_rows(struct bridge *bridge, PGresult **rows)
{
    char sql[1024];
    snprintf(sql, sizeof sql,
             "BEGIN;"
             "SELECT id, CASE WHEN octet_length(topic) <= %d THEN topic END, octet_length(topic),"
             "    CASE WHEN size <= %d THEN event END, size FROM ("
             "    SELECT *, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS total FROM ("
             "        SELECT id, topic, event, octet_length(event) AS size FROM tierce.outbox"
             "        WHERE id > %" PRId64 " ORDER BY id LIMIT %d FOR UPDATE SKIP LOCKED"
             "    ) AS locked"
             ") AS summed WHERE total - size < %d ORDER BY id",
             BASE_MAX_TOPIC_SIZE, BASE_MAX_EVENT_SIZE, bridge->after_id, BATCH_ROWS, BATCH_BYTES);
    return cli_database_run(&bridge->database, sql, 0, NULL, rows);
}

static int64_t number_at(const PGresult *rows, int row, int column)
{
    return strtoll(PQgetvalue(rows, row, column), NULL, 10);
}

/* The checks refuse a size that is over its limit without reading the text. */
static size_t size_at(const PGresult *rows, int row, int column)
{
    return PQgetisnull(rows, row, column) ? (size_t)number_at(rows, row, column + 1)
                                          : (size_t)PQgetlength(rows, row, column);
}

static tierce_status read_event(const PGresult *rows, int row, struct bus_message *event)
{
    *event = (struct bus_message){BUS_EVENT, .name = PQgetvalue(rows, row, COLUMN_TOPIC),
                                  .name_size = size_at(rows, row, COLUMN_TOPIC),
                                  .body = PQgetvalue(rows, row, COLUMN_EVENT),
                                  .body_size = size_at(rows, row, COLUMN_EVENT)};
    return base_event_check(event->name, event->name_size, event->body, event->body_size);
}

/* Copies the row that was just refused to tierce.refused, with the reason. */
static tierce_status set_aside(struct bridge *bridge, const char *id)
{
    return cli_database_run(&bridge->database,
                            "INSERT INTO tierce.refused SELECT id, topic, event, written, $2"
                            " FROM tierce.outbox WHERE id = $1",
                            2, (const char *[]){id, tierce_last_error()}, NULL);
}

/* A refused event still meant that something changed. So an event with no fields goes in its
 * place, and the topic's rules clear their caches. */
static tierce_status publish_rows(struct bridge *bridge, const PGresult *rows)
{
    size_t count = 0, refused = 0;
    for (int row = 0; row < PQntuples(rows); row++) {
        struct bus_message *event = &bridge->messages[count];
        if (read_event(rows, row, event) != TIERCE_OK) {
            const char *id = PQgetvalue(rows, row, COLUMN_ID);
            if (refused++ == 0)
                base_log(&logger, TIERCE_LOG_ERROR, "row %s goes to tierce.refused: %s", id,
                         tierce_last_error());
            tierce_status status = set_aside(bridge, id);
            if (status != TIERCE_OK)
                return status;
            if (base_topic_check(event->name, event->name_size) != TIERCE_OK)
                continue;
            event->body = "{}";
            event->body_size = strlen(event->body);
        }
        count++;
    }
    if (refused > 1)
        base_log(&logger, TIERCE_LOG_ERROR, "and so do %zu more", refused - 1);
    tierce_status status = bus_send(bridge->broker->bus, bridge->messages, count,
                                    bridge->broker->config.timeout_ms, NULL);
    bridge->published += status == TIERCE_OK ? count : 0;
    return status;
}

/* By id, not by range: a row in between may have been committed since. */
static tierce_status delete_rows(struct bridge *bridge, const PGresult *rows)
{
    struct base_buffer sql = {0};
    base_buffer_printf(&sql, "DELETE FROM tierce.outbox WHERE id = ANY ('{");
    for (int row = 0; row < PQntuples(rows); row++)
        base_buffer_printf(&sql, "%s%" PRId64, row ? "," : "", number_at(rows, row, COLUMN_ID));
    base_buffer_printf(&sql, "}'); COMMIT");
    tierce_status status = sql.failed
                               ? base_no_memory()
                               : cli_database_run(&bridge->database, sql.data, 0, NULL, NULL);
    base_buffer_free(&sql);
    return status;
}

static bool is_full(const PGresult *rows)
{
    int64_t bytes = 0;
    for (int row = 0; row < PQntuples(rows); row++)
        bytes += number_at(rows, row, COLUMN_EVENT_SIZE);
    return PQntuples(rows) == BATCH_ROWS || bytes >= BATCH_BYTES;
}

static tierce_status move_batch(struct bridge *bridge, enum outcome *outcome)
{
    bool from_start = bridge->after_id == 0 || base_real_ms() >= bridge->sweep_ends_ms;
    if (from_start)
        bridge->after_id = 0;
    bridge->database.notified = false;
    PGresult *rows = NULL;
    tierce_status status = lock_rows(bridge, &rows);
    if (from_start)
        bridge->sweep_ends_ms = base_real_ms() + SWEEP_MS;
    if (status == TIERCE_OK)
        status = publish_rows(bridge, rows);
    if (status == TIERCE_OK)
        status = delete_rows(bridge, rows);
    bool full = status == TIERCE_OK && is_full(rows);
    bridge->after_id = full ? number_at(rows, PQntuples(rows) - 1, COLUMN_ID) : 0;
    *outcome = full || !from_start ? MORE_LEFT : PQntuples(rows) ? MOVED_ALL : FOUND_NONE;
    PQclear(rows);
    return status;
}

/* ---- The loop ---- */

/* Takes the lock if it can, or gives it up. */
static tierce_status set_may_sleep(struct bridge *bridge, bool wanted)
{
    PGresult *rows = NULL;
    tierce_status status =
        cli_database_run(&bridge->database,
                         wanted ? "SELECT WHERE pg_try_advisory_lock(" CLI_BRIDGE_SLEEP_LOCK ")"
                                : "SELECT pg_advisory_unlock(" CLI_BRIDGE_SLEEP_LOCK ")",
                         0, NULL, &rows);
    bridge->may_sleep = wanted && PQntuples(rows) > 0;
    PQclear(rows);
    return status;
}

/* It sleeps only after a batch that began with the lock held found nothing. */
static tierce_status rest(struct bridge *bridge, enum outcome outcome)
{
    bool idle = outcome == FOUND_NONE;
    uint64_t poll_ms = bridge->database.options->poll_ms;
    if (idle && bridge->may_sleep)
        return cli_database_await(&bridge->database, bridge->stop_fd, poll_ms);
    tierce_status status = idle || bridge->may_sleep ? set_may_sleep(bridge, idle) : TIERCE_OK;
    if (status != TIERCE_OK || outcome == MORE_LEFT || bridge->may_sleep)
        return status;
    bridge->nap_ms = base_min(FIRST_NAP_MS + (idle ? bridge->nap_ms : 0), LAST_NAP_MS);
    return cli_database_await(&bridge->database, bridge->stop_fd,
                              base_min(bridge->nap_ms, poll_ms));
}

static tierce_status work(struct bridge *bridge)
{
    bool fresh = !bridge->database.connection;
    enum outcome outcome = FOUND_NONE;
    tierce_status status = fresh ? connect_both(bridge) : TIERCE_OK;
    if (status == TIERCE_OK)
        status = move_batch(bridge, &outcome);
    if (status != TIERCE_OK)
        return status;
    if (fresh)
        base_log(&logger, TIERCE_LOG_INFO, "ready: publishing from the database \"%s\" to %s",
                 PQdb(bridge->database.connection), bridge->broker->config.broker);
    bridge->trouble[0] = '\0';
    bridge->retry_ms = 0;
    return rest(bridge, outcome);
}

static void back_off(struct bridge *bridge)
{
    if (strcmp(bridge->trouble, tierce_last_error()) != 0) {
        snprintf(bridge->trouble, sizeof bridge->trouble, "%s", tierce_last_error());
        base_log(&logger, TIERCE_LOG_WARNING, "%s; trying again", bridge->trouble);
    }
    cli_database_close(&bridge->database);
    bridge->may_sleep = false;
    bridge->retry_ms = base_min(base_max(2 * bridge->retry_ms, FIRST_RETRY_MS), LAST_RETRY_MS);
}

tierce_status cli_bridge_run(const struct cli_bridge_options *options,
                             const struct cli_connection *broker)
{
    static struct bridge bridge;
    bridge.broker = broker;
    bridge.database.options = options;
    tierce_status status = cli_database_check(options);
    if (status == TIERCE_OK)
        status = cli_service_watch_signals(&bridge.stop_fd);
    if (status != TIERCE_OK)
        return status;
    while (poll(&(struct pollfd){bridge.stop_fd, POLLIN}, 1, (int)bridge.retry_ms) <= 0)
        if (work(&bridge) != TIERCE_OK)
            back_off(&bridge);
    cli_database_close(&bridge.database);
    close(bridge.stop_fd);
    base_log(&logger, TIERCE_LOG_INFO, "stopped, having published %" PRIu64 " events",
             bridge.published);
    return TIERCE_OK;
}
