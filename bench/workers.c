/* Four worker processes replay a trace through whichever store is linked in, with PostgreSQL as the
 * origin. One request in a hundred updates its row and then invalidates its key. Each round takes
 * the next slice of the trace, so every store meets the same requests.
 *
 *   requests=FILE slice=BLOCKS rows=N database=CONNINFO schema=NAME
 *   warm=1 to read the whole trace's keys=FILE once beforehand */
#include <libpq-fe.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "bench/store.h"

enum {
    WORKERS = 4,
    WRITE_EVERY = 100
};

/* Shared by the processes. The plain fields change only while the workers wait at the barrier. */
static struct {
    pthread_barrier_t barrier;
    struct workload workload;
    size_t end_block;
    bool with_writes;
    _Atomic size_t next_block, reads, loads, stale_reads;
    _Atomic uint64_t versions[]; /* of each row, once its invalidation has returned */
} * team;

static struct workload requests;
static PGconn *database;

static void check(PGresult *result, ExecStatusType expected)
{
    if (PQresultStatus(result) != expected)
        player_fail("PostgreSQL: %s", PQerrorMessage(database));
}

static void execute(const char *sql)
{
    PGresult *result = PQexec(database, sql);
    check(result, PGRES_COMMAND_OK);
    PQclear(result);
}

/* Each store has its own table, in its own schema. */
static void connect_database(void)
{
    char sql[128];
    database = PQconnectdb(player_option("database"));
    player_require(snprintf(sql, sizeof sql, "SET search_path = %s", player_option("schema")) > 0);
    execute(sql);
}

static void create_table(size_t rows)
{
    char sql[512];
    player_require(snprintf(sql, sizeof sql,
                            "CREATE SCHEMA %s;"
                            "CREATE TABLE users (id int PRIMARY KEY, version int, filler text);"
                            "INSERT INTO users SELECT generate_series(0, %zu), 0, repeat('v', 92);"
                            "ANALYZE users",
                            player_option("schema"), rows) > 0);
    connect_database();
    execute(sql);
    PQfinish(database);
}

static struct store_value query(const char *statement, uint32_t id)
{
    char digits[16];
    player_require(snprintf(digits, sizeof digits, "%u", id) > 0);
    PGresult *result =
        PQexecPrepared(database, statement, 1, &(const char *){digits}, NULL, NULL, 0);
    check(result, PGRES_TUPLES_OK);
    player_require(PQntuples(result) == 1);
    struct store_value value = {id, (uint32_t)strtoul(PQgetvalue(result, 0, 0), NULL, 10)};
    memcpy(value.filler, PQgetvalue(result, 0, 1), sizeof value.filler);
    PQclear(result);
    return value;
}

static struct store_value load(uint32_t id)
{
    team->loads++;
    return query("fetch_user", id);
}

static void play_block(const struct block *block)
{
    size_t reads = 0;
    const struct request *request = request_first(block);
    for (size_t i = 1; i <= block->count; i++, request = request_next(request)) {
        if (team->with_writes && i % WRITE_EVERY == WRITE_EVERY / 2) {
            uint32_t version = query("touch_user", request->id).version;
            store_invalidate(request);
            base_raise(&team->versions[request->id], version);
            continue;
        }
        uint64_t oldest_allowed = team->versions[request->id];
        struct store_value value = store_get(request);
        player_require(value.id == request->id);
        if (value.version < oldest_allowed)
            team->stale_reads++;
        reads++;
    }
    team->reads += reads;
}

static _Noreturn void work(void)
{
    connect_database();
    execute("PREPARE fetch_user (int) AS SELECT version, filler FROM users WHERE id = $1;"
            "PREPARE touch_user (int) AS UPDATE users SET version = version + 1 WHERE id = $1"
            "  RETURNING version, filler");
    store_open(load);
    for (;;) {
        pthread_barrier_wait(&team->barrier);
        for (size_t block; (block = team->next_block++) < team->end_block;)
            play_block(&team->workload.blocks[block % team->workload.count]);
        pthread_barrier_wait(&team->barrier);
    }
}

static void play_together(struct workload workload, size_t first_block, size_t blocks)
{
    team->workload = workload;
    team->next_block = first_block;
    team->end_block = first_block + blocks;
    team->reads = team->loads = team->stale_reads = 0;
    pthread_barrier_wait(&team->barrier);
    pthread_barrier_wait(&team->barrier);
}

static void time_slice(void)
{
    static size_t slices;
    size_t blocks = player_number("slice");
    uint64_t start_ns = player_now_ns();
    play_together(requests, slices++ * blocks, blocks);
    player_figure("rate", (double)team->reads * 1e9 / (double)(player_now_ns() - start_ns));
    player_figure("loads", (double)team->loads);
    player_figure("stale", (double)team->stale_reads);
}

/* A worker ends only by failing, and the others would wait for it for ever. */
static void end_with_worker(int signal_number)
{
    _exit(signal_number);
}

int main(int argc, char **argv)
{
    (void)argc;
    player_start(argv);
    requests = workload_map("requests");
    struct workload keys = workload_map("keys");
    size_t rows = player_number("rows");
    create_table(rows);

    team = mmap(NULL, sizeof *team + (rows + 1) * sizeof team->versions[0], PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    player_require(team != MAP_FAILED && signal(SIGCHLD, end_with_worker) != SIG_ERR);
    pthread_barrierattr_t between_processes;
    pthread_barrierattr_init(&between_processes);
    pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&team->barrier, &between_processes, WORKERS + 1);
    for (int i = 0; i < WORKERS; i++)
        if (player_fork() == 0)
            work();
    play_together(keys, 0, player_number("warm") ? keys.count : 0);

    team->with_writes = true;
    player_offer("slice", time_slice);
    return player_serve();
}
