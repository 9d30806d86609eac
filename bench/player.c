/* The protocol between a player and the driver, and what players ask of the system. Rounds are
 * served, and figures printed, by the main thread alone. */
#include "bench/player.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"

static struct {
    const char *name;
    void (*play)(void);
} rounds[64];
static size_t round_count;
static const char *round_name;
static uint64_t round_start_ns, round_ns;
static char **options;
static cpu_set_t cpus;

void player_start(char **argv)
{
    options = argv + 1;
    player_require(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
}

void player_offer(const char *round, void (*play)(void))
{
    player_require(round_count < BASE_COUNT(rounds));
    rounds[round_count].name = round;
    rounds[round_count++].play = play;
}

static void play_round(const char *name)
{
    for (size_t i = 0; i < round_count; i++)
        if (strcmp(rounds[i].name, name) == 0) {
            round_name = rounds[i].name;
            round_start_ns = player_now_ns();
            rounds[i].play();
            return;
        }
    player_fail("no round is called %s", name);
}

int player_serve(void)
{
    char line[128];
    while (puts("") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        char *seconds = line;
        const char *name = strsep(&seconds, " ");
        player_require(seconds);
        round_ns = (uint64_t)(strtod(seconds, NULL) * 1e9);
        play_round(name);
    }
    return 0;
}

const char *player_option(const char *name)
{
    size_t size = strlen(name);
    for (char **option = options; *option; option++)
        if (strncmp(*option, name, size) == 0 && (*option)[size] == '=')
            return *option + size + 1;
    player_fail("the option %s=VALUE is missing", name);
}

size_t player_number(const char *name)
{
    return strtoull(player_option(name), NULL, 10);
}

const char *player_round(void)
{
    return round_name;
}

uint64_t player_round_ns(void)
{
    return round_ns;
}

bool player_has_time(void)
{
    return player_now_ns() - round_start_ns < round_ns;
}

void player_figure(const char *name, double value)
{
    printf("%s=%.9g ", name, value);
}

void player_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vdprintf(STDERR_FILENO, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "\n");
    _exit(1);
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t player_now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

void player_sleep_until(uint64_t time_ns)
{
    struct timespec time = {(time_t)(time_ns / 1000000000), (long)(time_ns % 1000000000)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
        ;
}

uint64_t player_cpu_ns(pid_t pid)
{
    clockid_t clock;
    player_require(clock_getcpuclockid(pid, &clock) == 0);
    return read_clock(clock);
}

double player_resident_bytes(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    player_require(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    const char *resident_pages = strchr(line, ' ');
    player_require(resident_pages);
    return strtod(resident_pages, NULL) * (double)sysconf(_SC_PAGESIZE);
}

void player_pin(unsigned index)
{
    index %= (unsigned)CPU_COUNT(&cpus);
    cpu_set_t one;
    CPU_ZERO(&one);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && index-- == 0)
            CPU_SET(cpu, &one);
    player_require(sched_setaffinity(0, sizeof one, &one) == 0);
}

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double player_quantile(double *samples, size_t count, double share)
{
    qsort(samples, count, sizeof *samples, compare);
    return samples[(size_t)(share * (double)(count - 1))];
}

pid_t player_fork(void)
{
    pid_t child = fork();
    player_require(child >= 0);
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

void player_join(pid_t child)
{
    int status;
    player_require(waitpid(child, &status, 0) == child);
    if (status != 0)
        player_fail("a child process failed");
}

void player_run(const char *const *command, const char *input)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, input, O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    int error = posix_spawn(&child, command[0], &files, NULL, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&files);
    if (error)
        player_fail("%s: %s", command[0], strerror(error));
    player_join(child);
}
