/* tierce bridge: its flags. */
#include "cli/bridge.h"

#include <string.h>

enum {
    DEFAULT_DATABASE_TIMEOUT_MS = 10000,
    DEFAULT_POLL_MS = 1000
};

struct settings {
    struct cli_connection broker;
    struct cli_bridge_options options;
    struct cli_bridge_table table;
    bool print_sql;
};

static int take_option(struct settings *settings, int option, char **argv)
{
    struct cli_bridge_options *options = &settings->options;
    struct cli_bridge_table *table = &settings->table;
    switch (option) {
    case 'd':
        options->database = optarg;
        return CLI_DONE;
    case 'p':
        options->password_file = optarg;
        return CLI_DONE;
    case 'D':
        return cli_quantity("--database-timeout", BASE_DURATION, optarg,
                            &options->database_timeout_ms);
    case 'P':
        return cli_quantity("--poll", BASE_DURATION, optarg, &options->poll_ms);
    case 's':
        settings->print_sql = true;
        return CLI_DONE;
    case 't':
        if (table->name)
            return cli_usage("give one --table at a time");
        table->name = optarg;
        return CLI_DONE;
    case 'T':
        table->topic = optarg;
        return CLI_DONE;
    case 'c':
        if (table->column_count == CLI_BRIDGE_MAX_COLUMNS)
            return cli_usage("an event takes at most %d columns", CLI_BRIDGE_MAX_COLUMNS);
        table->columns[table->column_count++] = optarg;
        return CLI_DONE;
    default:
        return cli_connect_option(&settings->broker, option, argv);
    }
}

static int parse(int argc, char **argv, struct settings *settings)
{
    static const struct option options[] = {CLI_CONNECT_OPTIONS,
                                            {"database", required_argument, NULL, 'd'},
                                            {"password-file", required_argument, NULL, 'p'},
                                            {"database-timeout", required_argument, NULL, 'D'},
                                            {"poll", required_argument, NULL, 'P'},
                                            {"print-sql", no_argument, NULL, 's'},
                                            {"table", required_argument, NULL, 't'},
                                            {"topic", required_argument, NULL, 'T'},
                                            {"column", required_argument, NULL, 'c'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":", options, NULL)) != -1;)
        if (take_option(settings, option, argv) != CLI_DONE)
            return CLI_USAGE;
    if (argc - optind != 1 || strcmp(argv[optind], "postgres") != 0)
        return cli_usage("write \"tierce bridge postgres\", and then only options");
    const struct cli_bridge_table *table = &settings->table;
    if ((table->name || table->topic || table->column_count) &&
        !(table->name && table->topic && table->column_count && settings->print_sql))
        return cli_usage("--table, --topic and --column go together, and with --print-sql");
    return CLI_DONE;
}

static int run(int argc, char **argv)
{
    struct settings settings = {
        .options = {"", NULL, DEFAULT_DATABASE_TIMEOUT_MS, DEFAULT_POLL_MS}};
    if (parse(argc, argv, &settings) != CLI_DONE)
        return CLI_USAGE;
    if (settings.print_sql)
        return cli_exit_status(cli_bridge_print_sql(&settings.table));
    int exit_status = cli_connect(&settings.broker);
    if (exit_status == CLI_DONE)
        exit_status = cli_exit_status(cli_bridge_run(&settings.options, &settings.broker));
    bus_close(settings.broker.bus);
    return exit_status;
}

const struct cli_command cli_bridge_command = {
    "bridge", "Publish the changes of PostgreSQL's tables",
    "Usage: tierce bridge postgres [--database CONNINFO] [--broker ENDPOINT]\n"
    "       tierce bridge postgres --print-sql [--table TABLE --topic TOPIC --column NAME...]\n\n"
    "Publishes the rows of the table tierce.outbox, and deletes each once the broker has logged\n"
    "it. Runs until SIGTERM or SIGINT, waits out any outage, and logs to standard error.\n\n"
    "  --database CONNINFO     a name, URI or libpq string; PGHOST and the like fill in the rest\n"
    "  --password-file FILE    holds the password, if PGPASSWORD or ~/.pgpass does not\n"
    "  --database-timeout DURATION\n"
    "                          how long to wait for the database; default 10s\n"
    "  --poll DURATION         how often to look without a NOTIFY; default 1s\n" CLI_CONNECT_HELP
    "\nThe second form prints the SQL that makes the outbox and a table's triggers. Names are\n"
    "taken exactly as the database lists them, without quotes.\n\n"
    "  --table [SCHEMA.]TABLE  the table whose changes to publish\n"
    "  --topic TOPIC           the topic of its events\n"
    "  --column NAME           a column to put in each event; repeat it for more\n",
    run};
