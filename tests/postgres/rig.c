/* One cluster serves a test program, and each test starts a server of its own on it. */
#include "tests/postgres/rig.h"

#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"

enum {
    PATIENCE_MS = 20000,
    SKIPPED = 77 /* as an exit status, to meson */
};

struct pg_rig rig;

static char programs[PATH_MAX];
static const char *cluster;

static void set_number(const char *variable, const char *prefix, uint64_t number)
{
    char text[64];
    snprintf(text, sizeof text, "%s%" PRIu64, prefix, number);
    setenv(variable, text, true);
}

/* Starts one of the server's programs, which refuse to run as root. */
static void start_program(struct command *command, const char *name, const char *const *arguments)
{
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/%s", programs, name);
    const char *argv[32] = {"setpriv", "--pdeathsig=QUIT"};
    size_t count = 2;
    if (geteuid() == 0) {
        argv[count++] = "--reuid=postgres";
        argv[count++] = "--regid=postgres";
        argv[count++] = "--clear-groups";
    }
    argv[count++] = path;
    argv[count++] = "-D";
    argv[count++] = cluster;
    while (*arguments)
        argv[count++] = *arguments++;
    command_start(command, NULL, argv);
}

/* The superuser's password is random, since any user of the machine can reach loopback. */
static void make_cluster(void)
{
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "PG", 2) == 0) {
            char name[64];
            snprintf(name, sizeof name, "%.*s", (int)strcspn(*variable, "="), *variable);
            unsetenv(name);
            variable--;
        }
    set_number("PGPASSWORD", "", base_random());
    char password_file[PATH_MAX];
    snprintf(password_file, sizeof password_file, "%s",
             command_file("password", getenv("PGPASSWORD")));
    cluster = support_directory();
    if (geteuid() == 0) {
        char parent[PATH_MAX];
        snprintf(parent, sizeof parent, "%s", password_file);
        const struct passwd *user = getpwnam("postgres");
        ck_assert(user && chown(cluster, user->pw_uid, user->pw_gid) == 0 &&
                  chown(dirname(parent), user->pw_uid, user->pw_gid) == 0 &&
                  chmod(password_file, 0644) == 0 && chmod(dirname(parent), 0711) == 0);
    }
    struct command initdb;
    start_program(&initdb, "initdb",
                  (const char *[]){"--username=admin", "--auth=md5", "--pwfile", password_file,
                                   "--no-sync", "--no-locale", "--encoding=UTF8", NULL});
    command_wait(&initdb);
    assert_exit(&initdb, 0);
    command_free(&initdb);
}

static bool connect_admin(void)
{
    PQfinish(rig.admin);
    rig.admin = PQconnectdb("client_encoding=UTF8");
    return PQstatus(rig.admin) == CONNECTION_OK;
}

/* Returns whether it came up. */
static bool launch_server(void)
{
    start_program(&rig.server, "postgres",
                  (const char *[]){"-F", "-h", "127.0.0.1", "-k", "", "-c", "shared_buffers=16MB",
                                   "-c", "autovacuum=off", NULL});
    bool ended = false;
    assert_eventually((ended = waitpid(rig.server.pid, NULL, WNOHANG) != 0) ||
                      strstr(command_read(&rig.server)->err.data, "ready to accept connections"));
    return !ended;
}

/* The server of a test that failed can take a moment to let go of the cluster. */
void pg_start(void)
{
    uint64_t deadline_ms = base_real_ms() + PATIENCE_MS;
    while (!launch_server()) {
        ck_assert_msg(support_pause(deadline_ms), "%.2000s", command_read(&rig.server)->err.data);
        command_free(&rig.server);
    }
    ck_assert_msg(connect_admin(), "%s", PQerrorMessage(rig.admin));
}

void pg_stop(int signal)
{
    kill(rig.server.pid, signal);
    command_wait(&rig.server);
    command_free(&rig.server);
}

void pg_use_new_database(const char *encoding)
{
    set_number("PGDATABASE", "test_", base_random());
    char sql[128];
    snprintf(sql, sizeof sql, "CREATE DATABASE %s TEMPLATE template0 ENCODING %s",
             getenv("PGDATABASE"), encoding);
    pg_sql(sql);
    ck_assert(connect_admin());
}

static void set_up(void)
{
    rig.port = test_free_ports();
    set_number("PGPORT", "", rig.port);
    setenv("PGHOST", "127.0.0.1", true);
    setenv("PGUSER", "admin", true);
    setenv("PGDATABASE", "postgres", true);
    pg_start();
    pg_sql("SET client_min_messages = warning; DROP SCHEMA IF EXISTS tierce, public CASCADE;"
           "CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC");
    test_broker_start(&rig.broker);
    command_start(&rig.watcher, NULL, TIERCE_ARGV("watch", "--broker", rig.broker.endpoint));
    assert_logs(&rig.watcher, "watching");
}

static void tear_down(void)
{
    kill(rig.watcher.pid, SIGKILL);
    command_wait(&rig.watcher);
    command_free(&rig.watcher);
    test_broker_kill(&rig.broker);
    PQfinish(rig.admin);
    pg_stop(SIGINT);
}

Suite *pg_suite(const char *name, TCase **tests)
{
    glob_t found;
    if (glob("/usr/lib/postgresql/*/bin/initdb", 0, NULL, &found) != 0) {
        puts("Skipped: Debian's PostgreSQL server is not installed.");
        exit(SKIPPED);
    }
    snprintf(programs, sizeof programs, "%s", dirname(found.gl_pathv[found.gl_pathc - 1]));
    globfree(&found);
    Suite *suite = support_suite(name, tests);
    tcase_add_unchecked_fixture(*tests, make_cluster, NULL);
    tcase_add_checked_fixture(*tests, set_up, tear_down);
    return suite;
}

const char *pg_sql_on(PGconn *connection, const char *sql)
{
    static char first[4096];
    PGresult *rows = PQexec(connection, sql);
    ck_assert_msg(PQresultStatus(rows) != PGRES_FATAL_ERROR, "%s", PQerrorMessage(connection));
    snprintf(first, sizeof first, "%s", PQntuples(rows) ? PQgetvalue(rows, 0, 0) : "");
    PQclear(rows);
    return first;
}

const struct command *pg_psql(const char *input)
{
    char psql[PATH_MAX + 16];
    snprintf(psql, sizeof psql, "%s/psql", programs);
    return command_run(input, (const char *[]){psql, "-qX", "-v", "ON_ERROR_STOP=1", NULL});
}

void pg_terminate(struct command *command)
{
    kill(command->pid, SIGTERM);
    command_wait(command);
    assert_exit(command, 0);
    command_free(command);
}

const char *pg_events(void)
{
    static struct base_buffer events;
    static size_t seen;
    assert_eventually(pg_true("NOT EXISTS (SELECT FROM tierce.outbox)"));
    assert_exit(
        run_tierce("publish", "--broker", rig.broker.endpoint, "--timeout=20s", "end", "{}"), 0);
    static const char end[] = " end {}\n";
    assert_eventually(strstr(command_read(&rig.watcher)->out.data + seen, end));
    base_buffer_reset(&events);
    base_buffer_append(&events, "", 0);
    for (;;) {
        const char *line = rawmemchr(rig.watcher.out.data + seen, ' ');
        const char *next = (const char *)rawmemchr(line, '\n') + 1;
        seen = (size_t)(next - rig.watcher.out.data);
        if (strncmp(line, end, strlen(end)) == 0)
            return events.data;
        base_buffer_append(&events, line + 1, (size_t)(next - line - 1));
    }
}
