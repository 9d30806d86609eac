/* Two monotonic clocks, both comparable across the processes of a host. Deadlines of entries and
 * the lease use the cache's clock, which is coarse and which tests can replace. Waits use the real
 * one. */
#pragma once

#include <stdint.h>
#include <time.h>

/* A deadline that never comes. It fits in 48 bits, as every time does. */
#define BASE_NEVER ((UINT64_C(1) << 48) - 1)

/* The most that the cache's clock lags the real one: a tick of the slowest kernels. */
enum {
    BASE_CLOCK_LAG_MS = 10
};

/* clock_gettime, unless a test replaces it before it opens anything. */
extern int (*base_clock_source)(clockid_t clock, struct timespec *now)
    __attribute__((visibility("hidden")));

static inline uint64_t base_now_ms(void)
{
    struct timespec now;
    base_clock_source(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint32_t)now.tv_nsec / 1000000;
}

/* `duration_ms` after `time_ms`, saturating at BASE_NEVER. */
static inline uint64_t base_after(uint64_t time_ms, uint64_t duration_ms)
{
    return duration_ms < BASE_NEVER - time_ms ? time_ms + duration_ms : BASE_NEVER;
}

uint64_t base_real_ns(void);
uint64_t base_real_ms(void);

/* Sleeps, twice as long each time up to 2 ms. *pause_us starts as zero. */
void base_back_off(unsigned *pause_us);

/* A time on the real clock, for the calls that take an absolute CLOCK_MONOTONIC deadline. */
struct timespec base_timespec(uint64_t real_ms);
