/* What the subcommands share: complaints, exit statuses and the values of flags. */
#include "cli/cli.h"

#include <getopt.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"

const char *cli_command_name;

int cli_exit_status(tierce_status status)
{
    if (status == TIERCE_OK)
        return CLI_DONE;
    if (status == TIERCE_NOT_FOUND)
        return CLI_NOT_FOUND;
    fprintf(stderr, "tierce: %s\n", tierce_last_error());
    return status == TIERCE_INVALID || status == TIERCE_TOO_LARGE ? CLI_USAGE : CLI_UNAVAILABLE;
}

int cli_usage(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("tierce: ", stderr);
    vfprintf(stderr, format, args);
    va_end(args);
    if (cli_command_name)
        fprintf(stderr, "\nSee \"tierce %s --help\".\n", cli_command_name);
    else
        fputs("\nSee \"tierce --help\".\n", stderr);
    return CLI_USAGE;
}

int cli_bad_option(int option, char **argv)
{
    const char *word = argv[optind - 1];
    if (option == ':')
        return cli_usage("%s needs a value", word);
    if (optopt && strncmp(word, "--", 2) != 0)
        return cli_usage("there is no option -%c; put \"--\" before an argument that starts with "
                         "\"-\"",
                         optopt);
    return cli_usage("there is no option %s", word);
}

int cli_quantity(const char *flag, enum base_quantity kind, const char *text, uint64_t *value)
{
    if (base_quantity_parse(kind, text, value) != TIERCE_OK)
        return cli_usage("%s: %s", flag, tierce_last_error());
    return *value ? CLI_DONE : cli_usage("%s cannot be zero", flag);
}

void cli_print_quoted(const char *text, size_t size)
{
    struct base_buffer quoted = {0};
    base_append_quoted(&quoted, text, size);
    fputs(quoted.failed ? "\"(out of memory)\"" : quoted.data, stdout);
    base_buffer_free(&quoted);
}
