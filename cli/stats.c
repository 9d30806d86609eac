/* tierce stats: a host's caches, summed over its processes. */
#include <string.h>

#include "base/status.h"
#include "cli/fields.h"
#include "cli/request.h"
#include "core/handle.h"

static const double mebibyte = 1 << 20;

/* A column is as wide as its heading. */
struct column {
    const char *heading, *member;
};

static void print_table(const cJSON *caches, const struct column *columns)
{
    int width = (int)strlen("CACHE");
    const cJSON *cache = NULL;
    cJSON_ArrayForEach (cache, caches)
        width = (int)base_max((uint64_t)width, strlen(cache->string));
    printf("%-*s", width, "CACHE");
    for (const struct column *column = columns; column->heading; column++)
        printf(" %s", column->heading);
    cJSON_ArrayForEach (cache, caches) {
        printf("\n%-*s", width, cache->string);
        for (const struct column *column = columns; column->heading; column++) {
            int size = (int)strlen(column->heading);
            double value = cli_number(cache, column->member);
            if (strcmp(column->member, "hit_rate") == 0)
                printf(" %*.1f%%", size - 1, 100 * value);
            else if (strcmp(column->member, "bytes") == 0)
                printf(" %*.1f", size, value / mebibyte);
            else if (strcmp(column->member, "load_time_us") == 0)
                printf(" %*.2f", size, value ? value / cli_number(cache, "loads") / 1000 : 0);
            else
                printf(" %*.0f", size, value);
        }
    }
    puts("\n");
}

static void print_caches(const cJSON *caches)
{
    static const struct column gets[] = {{"PROCESSES", "processes"},
                                         {"HIT RATE", "hit_rate"},
                                         {"     L1 HITS", "l1_hits"},
                                         {"    L2 HITS", "l2_hits"},
                                         {"     MISSES", "misses"},
                                         {"    STALE", "stale_hits"},
                                         {0}};
    static const struct column loads[] = {{"    LOADS", "loads"},
                                          {" MEAN MS", "load_time_us"},
                                          {"  ERRORS", "load_errors"},
                                          {"TIMEOUTS", "load_timeouts"},
                                          {"DISCARDED", "loads_discarded"},
                                          {"  AUDITS", "audits"},
                                          {"MISMATCHES", "audit_mismatches"},
                                          {0}};
    static const struct column entries[] = {{"  ENTRIES", "entries"},
                                            {"     MIB", "bytes"},
                                            {"   EXPIRED", "evicted_expired"},
                                            {"  FOR ROOM", "evicted_size"},
                                            {"INVALIDATED", "evicted_invalidated"},
                                            {"FOR MEMORY", "evicted_pressure"},
                                            {0}};
    print_table(caches, gets);
    print_table(caches, loads);
    print_table(caches, entries);
}

static void print_bus(const cJSON *host)
{
    printf("bus     %.0f messages, lag %.0f, %.0f gaps, %.0f replays, %.0f flushes\n",
           cli_number(host, "bus_events"), cli_number(host, "bus_lag"),
           cli_number(host, "bus_gaps"), cli_number(host, "bus_replays"),
           cli_number(host, "bus_flushes"));
    if (cli_number(host, "lease_left_ms") > 0)
        printf("lease   %.1fs left\n", cli_number(host, "lease_left_ms") / 1000);
    else
        puts("lease   over: the broker does not answer");
    printf("outbox  oldest unsent change %.1fs old\n", cli_number(host, "outbox_age_ms") / 1000);
}

static tierce_status print_report(const char *json, bool has_bus)
{
    cJSON *host = cJSON_Parse(json);
    if (!host)
        return base_no_memory();
    print_caches(cli_member(host, "caches"));
    printf("L2      %.0f records in %.1f of %.1f MiB, %.0f evictions, %.0f faults\n",
           cli_number(host, "l2_entries"), cli_number(host, "l2_bytes") / mebibyte,
           cli_number(host, "l2_max_bytes") / mebibyte, cli_number(host, "l2_evictions"),
           cli_number(host, "l2_faults"));
    if (has_bus)
        print_bus(host);
    double pressure = cli_number(host, "pressure");
    printf("memory  %s\n", pressure > 1 ? "critical" : pressure > 0 ? "high" : "normal");
    cJSON_Delete(host);
    return TIERCE_OK;
}

static tierce_status show(const struct cli_request *request, tierce *t)
{
    tierce_value text = {0};
    tierce_status status = tierce_report(
        t, TIERCE_REPORT_HOST | (request->prometheus ? TIERCE_REPORT_PROMETHEUS : 0), &text);
    if (status == TIERCE_OK && (request->json || request->prometheus))
        fputs(text.data, stdout);
    else if (status == TIERCE_OK)
        status = print_report(text.data, t->bus != NULL);
    tierce_value_free(&text);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        CLI_OPTION_CONFIG, CLI_OPTION_JSON, CLI_OPTION_PROMETHEUS, {0}};
    struct cli_request request;
    if (cli_request_parse(argc, argv, options, 0, &request) != CLI_DONE)
        return CLI_USAGE;
    if (request.json && request.prometheus)
        return cli_usage("give --json or --prometheus, not both");
    return cli_request_observe(&request, show);
}

const struct cli_command cli_stats_command = {
    .name = "stats",
    .summary = "Show this host's caches, summed over its processes",
    .help = "Usage: tierce stats --config FILE [--json | --prometheus]\n"
            "\n"
            "Shows every cache of the host that shares the configuration's l2.path. Counts\n"
            "include processes that have ended. ENTRIES and MIB are of the living processes' L1.\n"
            "\n"
            "  --config FILE  the configuration\n"
            "  --json         print it as JSON\n"
            "  --prometheus   print it as Prometheus text\n",
    .run = run,
};
