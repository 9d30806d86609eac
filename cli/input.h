/* Reads what people hand to a subcommand: a whole file, or its lines. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "tierce.h"

/* Lines as people save them: without a BOM, a line ending or blank lines. Starts as {file}. */
struct cli_lines {
    FILE *file;
    size_t number; /* of the last line read */
    struct base_buffer line;
};

/* TIERCE_NOT_FOUND at the end, and TIERCE_TOO_LARGE for a line over `max_size`. */
tierce_status cli_lines_next(struct cli_lines *lines, size_t max_size);

/* Reads a whole file, or standard input for "-", but stops soon after `limit` bytes. */
tierce_status cli_read_input(const char *path, struct base_buffer *input, size_t limit);
