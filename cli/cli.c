/* What the subcommands share: complaints, exit statuses and reading lines. */
#include "cli/cli.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/status.h"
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

void cli_print_quoted(const char *text, size_t size)
{
    struct base_buffer quoted = {0};
    base_append_quoted(&quoted, text, size);
    fputs(quoted.failed ? "\"(out of memory)\"" : quoted.data, stdout);
    base_buffer_free(&quoted);
}

tierce_status cli_read_input(const char *path, struct base_buffer *input, size_t limit)
{
    bool standard = strcmp(path, "-") == 0;
    int error = standard ? base_buffer_read(input, STDIN_FILENO, limit)
                         : base_buffer_read_file(input, path, limit);
    if (error)
        return base_fail(error == ENOMEM ? TIERCE_NO_MEMORY : TIERCE_INVALID,
                         "%s: cannot be read: %s", standard ? "standard input" : path,
                         strerror(error));
    return TIERCE_OK;
}

/* Stops early, with more than `limit` bytes, on a longer line. */
static tierce_status read_line(FILE *file, struct base_buffer *line, size_t limit)
{
    base_buffer_reset(line);
    int c = 0;
    while (c != '\n' && c != EOF && line->size <= limit) {
        char piece[256];
        size_t size = 0;
        while (size < sizeof piece && (c = getc_unlocked(file)) != '\n' && c != EOF)
            piece[size++] = (char)c;
        if (!base_buffer_append(line, piece, size))
            return base_no_memory();
    }
    if (c == EOF && ferror_unlocked(file))
        return base_fail(TIERCE_INVALID, "cannot read the input: %s", strerror(errno));
    return c == EOF && line->size == 0 ? TIERCE_NOT_FOUND : TIERCE_OK;
}

tierce_status cli_lines_next(struct cli_lines *lines, size_t max_size)
{
    struct base_buffer *line = &lines->line;
    do {
        tierce_status status = read_line(lines->file, line, max_size + sizeof BASE_BOM);
        if (status != TIERCE_OK)
            return status;
        size_t bom_size = ++lines->number == 1 ? base_bom_size(line->data, line->size) : 0;
        if (bom_size) {
            line->size -= bom_size;
            memmove(line->data, line->data + bom_size, line->size + 1);
        }
        if (line->size && line->data[line->size - 1] == '\r')
            line->data[--line->size] = '\0';
        if (line->size > max_size)
            return base_fail(TIERCE_TOO_LARGE, "line %zu is longer than the limit of %zu bytes",
                             lines->number, max_size);
    } while (strspn(line->data, " \t\r") == line->size);
    return TIERCE_OK;
}
