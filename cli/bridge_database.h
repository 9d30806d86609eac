/* The bridge's connection to PostgreSQL, on which no wait is unbounded. One thread. */
#pragma once

#include <libpq-fe.h>

#include "cli/bridge.h"

struct cli_database {
    const struct cli_bridge_options *options;
    PGconn *connection; /* NULL while there is none */
    bool notified;      /* Set by each NOTIFY that arrives. */
};

/* Refuses a connection string or password file that cannot be read. */
tierce_status cli_database_check(const struct cli_bridge_options *options);

/* Close it after any failure, this call's included. */
tierce_status cli_database_open(struct cli_database *database);
void cli_database_close(struct cli_database *database);

/* Runs one statement with parameters, or several with none. *rows, if given, gets the last one's
 * result, for PQclear. */
tierce_status cli_database_run(struct cli_database *database, const char *sql, int count,
                               const char *const *parameters, PGresult **rows);

/* Waits until it is `notified`, the time has passed or `stop_fd` is readable. */
tierce_status cli_database_await(struct cli_database *database, int stop_fd, uint64_t timeout_ms);
