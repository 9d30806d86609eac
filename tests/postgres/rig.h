/* A real PostgreSQL on loopback with an empty database, a broker, and a watcher of its events. The
 * environment leads psql, the bridge and the example to that database. */
#pragma once

#include <libpq-fe.h>

#include "tests/support/broker.h"

struct pg_rig {
    unsigned port;
    PGconn *admin;
    struct test_broker broker;
    struct command server, watcher;
};

extern struct pg_rig rig;

/* A suite whose every test starts with the rig. With no server, it skips the program. */
Suite *pg_suite(const char *name, TCase **tests);

/* SIGINT is an orderly stop, and SIGQUIT a crash. */
void pg_stop(int signal);
void pg_start(void);

/* Moves the environment and rig.admin to a new database. */
void pg_use_new_database(const char *encoding);

/* Returns the last result's first field, or "", which lasts until the next call. */
const char *pg_sql_on(PGconn *connection, const char *sql);
#define pg_sql(sql) pg_sql_on(rig.admin, sql)
#define pg_true(condition) (*pg_sql("SELECT " condition) == 't')

const struct command *pg_psql(const char *input);

/* Pipes what the bridge prints for these arguments into psql. */
#define pg_set_up(...)                                                                             \
    pg_psql(assert_exit(run_tierce("bridge", "postgres", "--print-sql", __VA_ARGS__), 0)->out.data)

/* Starts a bridge to the rig's broker, with these further arguments, or NULL. */
#define pg_start_bridge(bridge, ...)                                                               \
    command_start(bridge, NULL,                                                                    \
                  TIERCE_ARGV("bridge", "postgres", "--broker", rig.broker.endpoint, __VA_ARGS__))

/* With SIGTERM, from which it must exit cleanly. Frees it. */
void pg_terminate(struct command *command);

/* Waits until the outbox is empty. Returns a "TOPIC JSON" line for each event since the last call,
 * which lasts until the next. */
const char *pg_events(void);
