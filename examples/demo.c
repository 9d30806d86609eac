/* Two hosts of two workers each read a quality score through Tierce. The score changes, one event
 * is published, and all four read the new one.
 *
 * Usage: demo PATH-OF-THE-TIERCE-COMMAND */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <tierce.h>

enum {
    WORKERS = 4
};

static char directory[] = "/tmp/tierce-demo-XXXXXX"; /* and the working directory */
static char endpoint[64];

/* ---- A worker: all that an application needs ---- */

static const char config_format[] =
    "{\"l2\": {\"path\": \"%s\", \"max_size\": \"8MiB\"},"
    " \"bus\": {\"broker\": \"%s\"},"
    " \"caches\": {\"quality\": {\"max_entries\": 10000}},"
    " \"rules\": [{\"topic\": \"quality:updated\", \"cache\": \"quality\","
    "              \"key\": \"{app_name}\"}]}";

/* The origin: a file with a name and a score on each line. */
static tierce_status load_score(void *path, const void *key, size_t key_size, tierce_reply *reply)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return tierce_reply_error(reply, "cannot open the scores");
    tierce_status status = TIERCE_NOT_FOUND;
    for (char name[64], score[64]; fscanf(file, "%63s %63s", name, score) == 2;)
        if (strlen(name) == key_size && memcmp(name, key, key_size) == 0)
            status = tierce_reply_value(reply, score, strlen(score));
    fclose(file);
    return status;
}

static void show_get(tierce_cache *quality, tierce_value *score)
{
    static const char *const tiers[] = {"nowhere", "L1", "L2", "the origin"};
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    tierce_status status = tierce_get(quality, "search", strlen("search"), score);
    clock_gettime(CLOCK_MONOTONIC, &end);
    if (status != TIERCE_OK)
        errx(1, "no score: %s", tierce_last_error());
    printf("   %s from %-10s %8.2f us", score->data, tiers[score->tier],
           (double)(end.tv_sec - start.tv_sec) * 1e6 + (double)(end.tv_nsec - start.tv_nsec) / 1e3);
}

/* Reads the score twice whenever it is asked to, and answers with it. */
static void work(int number, int line)
{
    const char *host = number < WORKERS / 2 ? "host-a" : "host-b";
    char config[512], request = 0;
    snprintf(config, sizeof config, config_format, host, endpoint);
    tierce *t = NULL;
    if (tierce_open(config, &t) != TIERCE_OK)
        errx(1, "%s", tierce_last_error());
    tierce_cache *quality = tierce_cache_named(t, "quality");
    tierce_set_origin(quality, load_score, "scores.txt");

    tierce_value score = {0};
    while (recv(line, &request, 1, 0) == 1) {
        printf("  %s, worker %d:", host, number % 2 + 1);
        show_get(quality, &score);
        show_get(quality, &score);
        putchar('\n');
        send(line, score.data, score.size, 0);
    }
    tierce_value_free(&score);
    tierce_close(t);
}

/* ---- The stage ---- */

static int lines[WORKERS];
static pid_t workers[WORKERS];

static pid_t start_child(void)
{
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid == 0) {
        signal(SIGINT, SIG_DFL);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
    }
    return pid;
}

static pid_t start_program(const char *const *argv, const char *log_path)
{
    pid_t pid = start_child();
    if (pid == 0) {
        if (!log_path || (freopen(log_path, "a", stdout) && freopen(log_path, "a", stderr)))
            execvp(argv[0], (char *const *)argv);
        err(1, "%s", argv[0]);
    }
    return pid;
}

static void start_worker(int number)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        err(1, "socketpair");
    workers[number] = start_child();
    if (workers[number] == 0) {
        work(number, ends[1]);
        exit(0);
    }
    close(ends[1]);
    lines[number] = ends[0];
}

static bool succeeds(pid_t pid)
{
    int status = 0;
    return waitpid(pid, &status, 0) == pid && status == 0;
}

static bool write_score(const char *score)
{
    FILE *file = fopen("scores.txt", "we");
    return file && fprintf(file, "billing 88\nsearch %s\n", score) > 0 && fclose(file) == 0;
}

static bool all_read(const char *expected, const char *title)
{
    printf("\n%s\n", title);
    for (int i = 0; i < WORKERS; i++) {
        char score[64] = "";
        if (send(lines[i], "?", 1, MSG_NOSIGNAL) != 1 ||
            recv(lines[i], score, sizeof score - 1, 0) <= 0 || strcmp(score, expected) != 0)
            return false;
    }
    return true;
}

static bool publish(const char *command, const char *topic, const char *event, bool shown)
{
    if (shown)
        printf("\n$ tierce publish --wait %s '%s'\n", topic, event);
    const char *argv[] = {command, "publish", "--broker", endpoint, "--wait", topic, event, NULL};
    return succeeds(start_program(argv, shown ? NULL : "/dev/null"));
}

static bool play(const char *command)
{
    return write_score("71") && all_read("71", "Each worker gets the score of \"search\" twice:") &&
           write_score("94") && all_read("71", "The file now says 94, but nobody has been told:") &&
           publish(command, "quality:updated", "{\"app_name\": \"search\"}", true) &&
           all_read("94", "The old score has left every tier of every worker:");
}

int main(int argc, char **argv)
{
    static char command[4096];
    if (argc != 2 || !realpath(argv[1], command))
        errx(2, "give the path of the tierce command");
    signal(SIGINT, SIG_IGN); /* It ends the children, and this process then cleans up. */
    if (!mkdtemp(directory) || chdir(directory) != 0)
        err(1, "%s", directory);
    snprintf(endpoint, sizeof endpoint, "ipc://%s/bus", directory);
    setlinebuf(stdout);

    puts("Starting a broker, and two hosts of two worker processes each.");
    pid_t broker = start_program((const char *[]){command, "broker", "--data", "broker", "--listen",
                                                  endpoint, "--http", "off", NULL},
                                 "broker.log");
    bool passed = publish(command, "broker:ready", "{}", false);
    for (int i = 0; i < WORKERS; i++)
        start_worker(i);
    passed = passed && play(command);

    for (int i = 0; i < WORKERS; i++) {
        shutdown(lines[i], SHUT_WR);
        passed &= succeeds(workers[i]);
    }
    kill(broker, SIGTERM);
    passed &= succeeds(broker);
    if (!passed)
        succeeds(start_program((const char *[]){"cat", "broker.log", NULL}, NULL));
    passed &= succeeds(start_program((const char *[]){"rm", "-rf", directory, NULL}, NULL));
    puts(passed ? "\nDone, and cleaned up." : "\nThe demo failed.");
    return !passed;
}
