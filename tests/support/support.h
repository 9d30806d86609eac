/* What every test program shares. Each defines test_suite; main is in main.c. */
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/clock.h"
#include "tierce.h"

Suite *test_suite(void);

/* Runs the suite, cleans up, and returns the exit status. */
int support_run(Suite *suite);

/* Under a sanitizer, makes fork wait a moment for other threads to sleep. support_run calls it. */
void support_guard_forks(void);

/* A suite of one case, with a time limit that allows for sanitizers on a busy machine. */
Suite *support_suite(const char *name, TCase **tests);

/* A new empty directory, removed when the test program ends. The text lasts as long. */
const char *support_directory(void);

/* Stops the cache's clock, here and in children forked later. Call it before opening anything. */
void support_freeze_clock(void);
void support_advance_ms(uint64_t ms);

/* Zeroed memory that children forked later share. */
void *support_shared(size_t size);

/* Waits for it, and fails unless it exits with 0. */
void support_await_child(pid_t child);

/* Turns each ' into ", so that a test's JSON can be legible. */
void support_requote(char *text);

/* Sanitizers keep freed memory, and are too slow for the largest cases. */
extern const bool support_sanitized;

/* A size from /proc/self/status, such as "VmRSS:". */
int64_t support_status_bytes(const char *field);

#define assert_ok(call) ck_assert_msg((call) == TIERCE_OK, "%s: %s", #call, tierce_last_error())

#define assert_contains(text, part) support_expect_part(text, part, __FILE__, __LINE__)
void support_expect_part(const char *text, const char *part, const char *file, int line);

/* Polls until the condition holds, and fails after twenty seconds. */
#define assert_eventually(condition)                                                               \
    for (uint64_t deadline_ms_ = base_real_ms() + 20000; !(condition);)                            \
    ck_assert_msg(support_pause(deadline_ms_), "never true: %s", #condition)

/* Sleeps a millisecond. False once the deadline has passed. */
bool support_pause(uint64_t deadline_ms);
