/* The flags of every subcommand that talks to the broker. */
#pragma once

#include <getopt.h>

#include "base/address.h"
#include "bus/bus.h"
#include "cli/cli.h"

enum {
    CLI_DEFAULT_WAIT_MS = 30000 /* for confirmation */
};

enum {
    CLI_OPTION_BROKER = 0x100,
    CLI_OPTION_BROKER_KEY_FILE,
    CLI_OPTION_KEY_FILE,
    CLI_OPTION_TIMEOUT
};

/* Rows for getopt_long's table, and lines for --help. */
/* clang-format off */
#define CLI_CONNECT_OPTIONS                                                                        \
    {"broker", required_argument, NULL, CLI_OPTION_BROKER},                                        \
    {"broker-key-file", required_argument, NULL, CLI_OPTION_BROKER_KEY_FILE},                      \
    {"key-file", required_argument, NULL, CLI_OPTION_KEY_FILE},                                    \
    {"timeout", required_argument, NULL, CLI_OPTION_TIMEOUT}

#define CLI_CONNECT_HELP                                                                           \
    "  --broker ENDPOINT       default " BASE_DEFAULT_BROKER "\n"                                  \
    "  --broker-key-file FILE  the broker's public key, if it uses CURVE\n"                        \
    "  --key-file FILE         this client's secret key, likewise\n"                               \
    "  --timeout DURATION      how long to wait for the broker; default 3s\n"
/* clang-format on */

/* Starts as {0}, and must stay in place while it is open. */
struct cli_connection {
    struct base_bus_config config;
    struct bus *bus;
};

/* Each of these returns an exit status, and has complained unless that is CLI_DONE. */

/* Takes what getopt_long returned, when it is none of the subcommand's own options. */
int cli_connect_option(struct cli_connection *connection, int option, char **argv);

/* Fills in the defaults and opens the bus. Close it with bus_close. */
int cli_connect(struct cli_connection *connection);
