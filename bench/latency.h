/* The time from a send to its effect, measured the same way for Tierce and for the bare proxy. */
#pragma once

#include <sched.h>

#include "bench/player.h"

enum {
    LATENCY_SAMPLES = 300,
    LATENCY_PAUSE_NS = 1000000, /* long enough for every thread on the way to fall asleep */
};

/* Polls, giving way to any thread that has work. */
static inline void latency_await(bool (*arrived)(size_t id), size_t id)
{
    for (uint64_t start_ns = player_now_ns(); !arrived(id); sched_yield())
        if (player_now_ns() - start_ns > UINT64_C(20000000000))
            player_fail("event %zu had no effect in 20 s", id);
}

static inline void latency_time(void (*send)(size_t id), bool (*arrived)(size_t id))
{
    double samples[LATENCY_SAMPLES];
    for (size_t id = 0; id < LATENCY_SAMPLES; id++) {
        player_sleep_until(player_now_ns() + LATENCY_PAUSE_NS);
        player_require(!arrived(id));
        uint64_t start_ns = player_now_ns();
        send(id);
        latency_await(arrived, id);
        samples[id] = (double)(player_now_ns() - start_ns);
    }
    player_figure("p50", player_quantile(samples, LATENCY_SAMPLES, 0.5));
    player_figure("p99", player_quantile(samples, LATENCY_SAMPLES, 0.99));
}
