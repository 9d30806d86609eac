/* Runs the tierce command, or any program, from a test. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "tests/support/support.h"

extern const char command_tierce[];      /* the path of the built command */
extern const char command_source_root[]; /* the path of the checkout */

struct command {
    pid_t pid;
    int status;                  /* once it has ended: its exit status, or 128 plus its signal */
    struct base_buffer out, err; /* what it has written; `data` is never NULL */
    int out_fd, err_fd;
};

/* Starts argv[0], found on the PATH, with `input` (or nothing) as its standard input. It is killed
 * if the calling thread ends first. */
void command_start(struct command *command, const char *input, const char *const *argv);

/* Brings `out` and `err` up to date while it runs. Returns `command`. */
struct command *command_read(struct command *command);

/* Waits for its end, reads its output and returns its status. */
int command_wait(struct command *command);
void command_free(struct command *command);

/* Starts it and waits. The result lasts until the next call. One thread at a time. */
const struct command *command_run(const char *input, const char *const *argv);

#define TIERCE_ARGV(...) ((const char *const[]){command_tierce, __VA_ARGS__, NULL})
#define run_tierce(...) command_run(NULL, TIERCE_ARGV(__VA_ARGS__))
#define run_tierce_with_input(input, ...) command_run(input, TIERCE_ARGV(__VA_ARGS__))

/* Writes a new file in a directory of its own. The path lasts as long as support_directory's. */
const char *command_file(const char *name, const char *text);

/* Checks the exit status, showing the command's complaints if it differs. Returns `command`. */
#define assert_exit(command, expected) command_expect(command, expected, __FILE__, __LINE__)
const struct command *command_expect(const struct command *command, int status, const char *file,
                                     int line);

#define assert_logs(command, part) assert_eventually(strstr(command_read(command)->err.data, part))
