/* tierce status: the broker, its hosts, and their lag and leases. */
#include "base/status.h"
#include "cli/connect.h"
#include "cli/fields.h"

static void print_hosts(const cJSON *hosts)
{
    if (cJSON_GetArraySize(hosts) == 0) {
        puts("\nNo host holds a lease.");
        return;
    }
    printf("\n%-24s %-16s %9s %9s  %s\n", "HOST", "ID", "LAG", "HEARD", "LEASE");
    const cJSON *host = NULL;
    cJSON_ArrayForEach (host, hosts) {
        printf("%-24s %-16s %9.0f %8.1fs  ", cli_string(host, "name"), cli_string(host, "id"),
               cli_number(host, "lag"), cli_number(host, "silent_ms") / 1000);
        if (cli_number(host, "lease_left_ms") > 0)
            printf("%.1fs left of %gs\n", cli_number(host, "lease_left_ms") / 1000,
                   cli_number(host, "lease_ms") / 1000);
        else
            puts("over");
    }
}

static tierce_status print_status(const char *endpoint, const char *json)
{
    cJSON *status = cJSON_Parse(json);
    if (!status)
        return base_fail(TIERCE_UNAVAILABLE, "the broker's status cannot be read");
    const cJSON *log = cli_member(status, "log");
    bool healthy = cJSON_IsTrue(cli_member(status, "healthy"));
    const double mebibyte = 1 << 20;
    printf("broker       %s, version %s, up %.0fs%s\n", endpoint, cli_string(status, "version"),
           cli_number(status, "uptime_ms") / 1000, healthy ? "" : ", CANNOT WRITE ITS LOG");
    printf("position     epoch %.0f, sequence %.0f\n", cli_number(status, "epoch"),
           cli_number(status, "sequence"));
    printf("log          %.0f messages in %.1f MiB; limit %.0f MiB\n", cli_number(log, "messages"),
           cli_number(log, "bytes") / mebibyte, cli_number(log, "max_bytes") / mebibyte);
    printf("since start  %.0f events, %.0f changes, %.0f refusals, %.0f replays, %.0f flushes\n",
           cli_number(status, "events"), cli_number(status, "changes"),
           cli_number(status, "refusals"), cli_number(status, "replays"),
           cli_number(status, "flushes"));
    printf("subscribers  %.0f\n", cli_number(status, "subscribers"));
    print_hosts(cli_member(status, "hosts"));
    cJSON_Delete(status);
    return TIERCE_OK;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        CLI_CONNECT_OPTIONS, {"json", no_argument, NULL, 'j'}, {0}};
    struct cli_connection connection = {0};
    bool json = false;
    for (int option; (option = getopt_long(argc, argv, ":", options, NULL)) != -1;) {
        if (option == 'j')
            json = true;
        else if (cli_connect_option(&connection, option, argv) != CLI_DONE)
            return CLI_USAGE;
    }
    if (optind < argc)
        return cli_usage("\"%s\" is not an option", argv[optind]);
    int exit_status = cli_connect(&connection);
    if (exit_status != CLI_DONE)
        return exit_status;

    struct base_buffer text = {0};
    tierce_status status = bus_status(connection.bus, connection.config.timeout_ms, &text);
    if (status == TIERCE_OK && json)
        puts(text.data);
    else if (status == TIERCE_OK)
        status = print_status(connection.config.broker, text.data);
    base_buffer_free(&text);
    bus_close(connection.bus);
    return cli_exit_status(status);
}

const struct cli_command cli_status_command = {
    "status", "Show the broker, its hosts, and their lag and leases",
    "Usage: tierce status [--broker ENDPOINT] [--json]\n\n"
    "LAG counts the messages that a host has not reported as applied. It reports with each ping,\n"
    "and HEARD is the time since the last.\n\n"
    "  --json                  print it as JSON\n" CLI_CONNECT_HELP,
    run};
