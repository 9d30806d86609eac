/* tierce get: reads a key, with a command as the origin. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/status.h"
#include "cli/request.h"

/* Returns zero or an errno. */
static int spawn_into(int fd, char **command, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    error = posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
    if (!error)
        error = posix_spawnp(pid, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static tierce_status capture(char **command, struct base_buffer *output)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return base_fail(TIERCE_ORIGIN_FAILED, "cannot make a pipe: %s", strerror(errno));
    signal(SIGCHLD, SIG_DFL); /* Ignoring it, if inherited, would lose the command's status. */
    pid_t pid = 0;
    int error = spawn_into(ends[1], command, &pid), status = 0;
    close(ends[1]);
    if (!error) {
        error = base_buffer_read(output, ends[0], TIERCE_MAX_VALUE_SIZE);
        if (error || output->size > TIERCE_MAX_VALUE_SIZE)
            kill(pid, SIGKILL);
        if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
            error = errno;
    }
    close(ends[0]);

    if (error)
        return base_fail(TIERCE_ORIGIN_FAILED, "cannot run %s: %s", command[0], strerror(error));
    if (output->size > TIERCE_MAX_VALUE_SIZE)
        return base_fail(TIERCE_ORIGIN_FAILED, "%s wrote more than a value's limit of %d MiB",
                         command[0], TIERCE_MAX_VALUE_SIZE >> 20);
    if (WIFSIGNALED(status))
        return base_fail(TIERCE_ORIGIN_FAILED, "%s was ended by signal %d", command[0],
                         WTERMSIG(status));
    if (WEXITSTATUS(status))
        return base_fail(TIERCE_ORIGIN_FAILED, "%s exited with status %d", command[0],
                         WEXITSTATUS(status));
    return TIERCE_OK;
}

static tierce_status load(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    (void)key, (void)key_size;
    const struct cli_request *request = arg;
    struct base_buffer output = {0};
    tierce_status status = capture(request->command, &output) == TIERCE_OK
                               ? tierce_reply_value(reply, output.data, output.size)
                               : tierce_reply_error(reply, tierce_last_error());
    base_buffer_free(&output);
    for (size_t i = 0; i < request->tag_count && status == TIERCE_OK; i++)
        status = tierce_reply_tag(reply, request->tags[i]);
    if (request->ttl_ms && status == TIERCE_OK)
        status = tierce_reply_ttl(reply, request->ttl_ms);
    return status;
}

static tierce_status get(const struct cli_request *request, tierce_cache *cache)
{
    const char *key = request->words[1];
    tierce_get_options options = {.load = request->command ? load : NULL, .arg = (void *)request};
    tierce_value value = {0};
    tierce_status status = tierce_get_with(cache, key, strlen(key), &options, &value);
    if (status == TIERCE_OK) {
        fwrite(value.data, 1, value.size, stdout);
        fflush(stdout); /* Closing the cache may wait for the broker. */
        if (value.stale)
            fputs("tierce: the value is stale\n", stderr);
    }
    tierce_value_free(&value);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {CLI_OPTION_CONFIG, CLI_OPTION_TAG, CLI_OPTION_TTL, {0}};
    struct cli_request request;
    if (cli_request_parse(argc, argv, options, 2, &request) != CLI_DONE)
        return CLI_USAGE;
    if (!request.words[1])
        return cli_usage("give a CACHE and a KEY");
    if (request.command ? !request.command[0] : request.tag_count || request.ttl_ms)
        return cli_usage("give the COMMAND that loads the value, after \"--\"");
    return cli_request_run(&request, get);
}

const struct cli_command cli_get_command = {
    .name = "get",
    .summary = "Print a key's value, loading it with a command on a miss",
    .help = "Usage: tierce get --config FILE [OPTION...] CACHE KEY [-- COMMAND...]\n"
            "\n"
            "Prints the value's bytes and nothing else. On a miss, runs COMMAND, without a\n"
            "shell, and caches and prints its output. With no COMMAND a miss exits with 1.\n"
            "A COMMAND that fails caches nothing, and gives 3.\n"
            "\n"
            "  --config FILE   the configuration\n"
            "  --tag TAG       tag what COMMAND loads; may be repeated\n"
            "  --ttl DURATION  keep what COMMAND loads this long, such as 30s\n",
    .run = run,
};
