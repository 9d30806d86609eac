/* A player is one contestant in a process of its own. It takes options as NAME=VALUE arguments,
 * sets itself up and prints a line. Then, for each line "ROUND SECONDS" on its input, it plays that
 * round and prints one line of NAME=FIGURE pairs. Any failure ends it, with the reason. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

void player_start(char **argv);
void player_offer(const char *round, void (*play)(void));
int player_serve(void);

const char *player_option(const char *name);
size_t player_number(const char *name);

const char *player_round(void);

/* The time that a round should take, unless its work is of a fixed size. */
uint64_t player_round_ns(void);
bool player_has_time(void);
void player_figure(const char *name, double value);

__attribute__((format(printf, 1, 2), noreturn)) void player_fail(const char *format, ...);
#define player_require(condition)                                                                  \
    ((condition) ? (void)0 : player_fail("%s:%d: not so: %s", __FILE__, __LINE__, #condition))

uint64_t player_now_ns(void);
void player_sleep_until(uint64_t time_ns);

/* The CPU time of a process, or with 0 of this one. */
uint64_t player_cpu_ns(pid_t pid);
double player_resident_bytes(void);

/* Keeps the calling thread on one of the CPUs that the process started with. */
void player_pin(unsigned index);

/* Sorts the samples. */
double player_quantile(double *samples, size_t count, double share);

/* A child that ends with its parent. */
pid_t player_fork(void);

/* Waits for a child, which must succeed. */
void player_join(pid_t child);

/* Runs a command to its end, with this file as its input and no output. */
void player_run(const char *const *command, const char *input);
