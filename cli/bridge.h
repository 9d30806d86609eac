/* The parts of "tierce bridge postgres". */
#pragma once

#include "cli/connect.h"

/* Of the tables in the schema "tierce", where the table "format" holds it. */
#define CLI_BRIDGE_FORMAT "1"

#define CLI_BRIDGE_CHANNEL "tierce_outbox"

/* Advisory locks. Every working bridge shares the first, only so that it can be counted.
 *
 * The second spares busy writers a NOTIFY, which would make them commit one at a time. A bridge
 * sleeps only while it holds that lock alone. A writer that gets a share of it keeps every bridge
 * awake until it commits, and only one that does not must notify. */
#define CLI_BRIDGE_PRESENCE_LOCK "1953064306, 0"
#define CLI_BRIDGE_SLEEP_LOCK "1953064306, 1"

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
