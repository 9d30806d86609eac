/* The flags of every subcommand that talks to the broker. */
#include "cli/connect.h"

enum {
    DEFAULT_TIMEOUT_MS = 3000,
    PATIENCE_MS = 5000 /* paces a listener's pings */
};

int cli_connect_option(struct cli_connection *connection, int option, char **argv)
{
    struct base_bus_config *config = &connection->config;
    switch (option) {
    case CLI_OPTION_BROKER:
        config->broker = optarg;
        return CLI_DONE;
    case CLI_OPTION_BROKER_KEY_FILE:
        config->broker_key_file = optarg;
        return CLI_DONE;
    case CLI_OPTION_KEY_FILE:
        config->key_file = optarg;
        return CLI_DONE;
    case CLI_OPTION_TIMEOUT:
        return cli_quantity("--timeout", BASE_DURATION, optarg, &config->timeout_ms);
    default:
        return cli_bad_option(option, argv);
    }
}

int cli_connect(struct cli_connection *connection)
{
    struct base_bus_config *config = &connection->config;
    if (!config->key_file != !config->broker_key_file)
        return cli_usage("CURVE needs both --key-file and --broker-key-file");
    if (!config->broker)
        config->broker = BASE_DEFAULT_BROKER;
    if (!config->timeout_ms)
        config->timeout_ms = DEFAULT_TIMEOUT_MS;
    config->max_staleness_ms = PATIENCE_MS;
    return cli_exit_status(bus_open(config, &connection->bus));
}
