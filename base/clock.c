#include "base/clock.h"

int (*base_clock_source)(clockid_t clock, struct timespec *now) = clock_gettime;

uint64_t base_real_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t base_real_ms(void)
{
    return base_real_ns() / 1000000;
}

struct timespec base_timespec(uint64_t real_ms)
{
    return (struct timespec){(time_t)(real_ms / 1000), (long)(real_ms % 1000) * 1000000};
}
