/* A command's three streams are files in memory, so that neither side can block on a full pipe. */
#include "tests/support/command.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_FILES = 256,
    PATH_SIZE = 256
};

const char command_tierce[] = TIERCE_EXE;
const char command_source_root[] = TIERCE_SOURCE;

static int stream_of(const char *text)
{
    int fd = memfd_create("stream", MFD_CLOEXEC);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(pwrite(fd, text, strlen(text), 0), strlen(text));
    ck_assert_int_eq(fcntl(fd, F_SETFL, O_APPEND), 0);
    return fd;
}

void command_start(struct command *command, const char *input, const char *const *argv)
{
    int in_fd = stream_of(input ? input : "");
    *command = (struct command){.out_fd = stream_of(""), .err_fd = stream_of("")};
    command->pid = fork();
    if (command->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(in_fd, STDIN_FILENO);
        dup2(command->out_fd, STDOUT_FILENO);
        dup2(command->err_fd, STDERR_FILENO);
        execvp(argv[0], (char *const *)argv);
        _exit(127);
    }
    ck_assert_int_gt(command->pid, 0);
    close(in_fd);
    command_read(command);
}

static void read_more(int fd, struct base_buffer *text)
{
    char piece[65536];
    for (ssize_t size = 1; size > 0;) {
        size = pread(fd, piece, sizeof piece, (off_t)text->size);
        ck_assert(size >= 0 && base_buffer_append(text, piece, (size_t)size));
    }
}

struct command *command_read(struct command *command)
{
    read_more(command->out_fd, &command->out);
    read_more(command->err_fd, &command->err);
    return command;
}

int command_wait(struct command *command)
{
    int status = 0;
    ck_assert_int_eq(waitpid(command->pid, &status, 0), command->pid);
    command->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return command_read(command)->status;
}

void command_free(struct command *command)
{
    close(command->out_fd);
    close(command->err_fd);
    base_buffer_free(&command->out);
    base_buffer_free(&command->err);
}

const struct command *command_run(const char *input, const char *const *argv)
{
    static struct command last;
    struct command next; /* The arguments may point into `last`. */
    command_start(&next, input, argv);
    command_wait(&next);
    if (last.pid)
        command_free(&last);
    last = next;
    return &last;
}

const char *command_file(const char *name, const char *text)
{
    static char paths[MAX_FILES][PATH_SIZE];
    static unsigned count;
    char *path = paths[count++ % MAX_FILES];
    snprintf(path, PATH_SIZE, "%s/%s", support_directory(), name);
    FILE *file = fopen(path, "we");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
    return path;
}

const struct command *command_expect(const struct command *command, int status, const char *file,
                                     int line)
{
    ck_assert_msg(command->status == status, "%s:%d: exit status %d, not %d: %.2000s", file, line,
                  command->status, status, command->err.data);
    return command;
}
