#include "cli/input.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/status.h"
#include "base/text.h"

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
