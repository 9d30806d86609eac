/* What the subcommands share. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/units.h"
#include "tierce.h"

enum {
    CLI_DONE,
    CLI_NOT_FOUND,
    CLI_USAGE,
    CLI_UNAVAILABLE
};

struct cli_command {
    const char *name;
    const char *summary;               /* one line */
    const char *help;                  /* from "Usage:" on */
    int (*run)(int argc, char **argv); /* argv[0] is the name; main has answered --help */
};

/* Prints tierce_last_error, if the status is a failure, and returns the exit status for it. */
int cli_exit_status(tierce_status status);

/* Prints the complaint and where to find help, and returns CLI_USAGE. */
__attribute__((format(printf, 1, 2))) int cli_usage(const char *format, ...);

/* Prints any bytes as a JSON string that is safe to show. */
void cli_print_quoted(const char *text, size_t size);

/* Complains of the option that getopt_long has just refused, and returns CLI_USAGE. main has
 * silenced getopt's own messages. Start the option string with ':' to tell a missing value apart.
 */
int cli_bad_option(int option, char **argv);

/* Reads a flag's duration or size, which must not be zero. CLI_USAGE after a complaint. */
int cli_quantity(const char *flag, enum base_quantity kind, const char *text, uint64_t *value);

/* The subcommand that is running, for messages. NULL until main has found it. */
extern const char *cli_command_name;

/* Each is defined in the file of its name, and listed in main.c. */
extern const struct cli_command cli_get_command, cli_put_command, cli_invalidate_command,
    cli_publish_command, cli_broker_command, cli_keygen_command, cli_bridge_command,
    cli_status_command, cli_watch_command, cli_stats_command, cli_explain_command,
    cli_check_command, cli_replay_command;
