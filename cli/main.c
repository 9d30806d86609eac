/* The tierce command: finds the subcommand, and answers --help and --version. */
#include <errno.h>
#include <getopt.h>
#include <string.h>

#include "cli/cli.h"

/* In the order of --help. */
/* clang-format off */
static const struct cli_command *const commands[] = {
    &cli_get_command,
    &cli_put_command,
    &cli_invalidate_command,
    &cli_publish_command,
    &cli_broker_command,
    &cli_keygen_command,
    &cli_bridge_command,
    &cli_status_command,
    &cli_watch_command,
    &cli_stats_command,
    &cli_explain_command,
    &cli_check_command,
    &cli_replay_command,
    NULL,
};
/* clang-format on */

static void print_overview(FILE *to)
{
    fputs("Usage: tierce COMMAND [ARGUMENT...]\n"
          "       tierce COMMAND --help\n"
          "       tierce --version\n\n"
          "Commands:\n",
          to);
    for (const struct cli_command *const *command = commands; *command; command++)
        fprintf(to, "  %-12s%s\n", (*command)->name, (*command)->summary);
    fputs("\nExit status:\n"
          "  0           done\n"
          "  1           not found\n"
          "  2           wrong usage, configuration or input\n"
          "  3           unavailable or timed out\n",
          to);
}

static const struct cli_command *find_command(const char *name)
{
    const struct cli_command *const *command = commands;
    while (*command && strcmp((*command)->name, name) != 0)
        command++;
    return *command;
}

/* What follows "--" is the user's own, and so is a "-h" among other arguments. */
static bool asks_for_help(int argc, char **argv)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--help") == 0 || (argc <= 3 && strcmp(argv[i], "-h") == 0))
            return true;
    return false;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return CLI_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("tierce " TIERCE_VERSION);
        return CLI_DONE;
    }
    bool help = strcmp(argv[1], "help") == 0 || asks_for_help(2, argv);
    if (help && argc == 2) {
        print_overview(stdout);
        return CLI_DONE;
    }
    const char *name = argv[help ? 2 : 1];
    const struct cli_command *command = find_command(name);
    if (!command)
        return cli_usage("there is no command \"%s\"", name);
    if (help || asks_for_help(argc, argv)) {
        fputs(command->help, stdout);
        return CLI_DONE;
    }
    cli_command_name = command->name;
    opterr = 0;
    return command->run(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "tierce: cannot write the output: %s\n", strerror(errno));
        return CLI_UNAVAILABLE;
    }
    return status;
}
