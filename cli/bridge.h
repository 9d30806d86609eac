/* The parts of "tierce bridge postgres". */
#pragma once

#include "cli/connect.h"

/* Of the tables in the schema "tierce", where the table "format" holds it. */
#define CLI_BRIDGE_FORMAT "1"

#define CLI_BRIDGE_CHANNEL "tierce_outbox"

/* An advisory lock that every working bridge shares, only so that it can be counted. */
#define CLI_BRIDGE_LOCK_CLASS "1953064306"

enum {
    CLI_BRIDGE_MAX_COLUMNS = 50 /* PostgreSQL's functions take 100 arguments */
};

struct cli_bridge_table {
    const char *name; /* TABLE or SCHEMA.TABLE; NULL for the outbox alone */
    const char *topic;
    const char *columns[CLI_BRIDGE_MAX_COLUMNS];
    size_t column_count;
};

/* Prints the SQL that makes the outbox, and has the table's changes written to it. */
tierce_status cli_bridge_print_sql(const struct cli_bridge_table *table);

struct cli_bridge_options {
    const char *database;      /* as libpq takes it */
    const char *password_file; /* or NULL */
    uint64_t database_timeout_ms, poll_ms;
};

/* Runs until a signal. It fails only for what trying again cannot mend. */
tierce_status cli_bridge_run(const struct cli_bridge_options *options,
                             const struct cli_connection *broker);
