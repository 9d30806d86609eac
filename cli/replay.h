/* What `tierce replay` measures, for its chart. */
#pragma once

#include "l1/l1.h"

enum {
    CLI_REPLAY_POLICIES = BASE_POLICY_ARC + 1,
    CLI_REPLAY_SIZES = 32
};

struct cli_replay {
    const char *trace;
    uint64_t requests;
    size_t policy_count, size_count;
    uint64_t sizes[CLI_REPLAY_SIZES]; /* ascending */
    struct cli_replay_policy {
        enum base_policy policy;
        char name[16];
        struct l1 *caches[CLI_REPLAY_SIZES];
        uint64_t misses[CLI_REPLAY_SIZES];
    } policies[CLI_REPLAY_POLICIES];
};

static inline double cli_replay_ratio(const struct cli_replay *replay, size_t policy, size_t size)
{
    return (double)replay->policies[policy].misses[size] / (double)replay->requests;
}

/* Writes the miss-ratio curves as SVG. */
tierce_status cli_replay_chart(const struct cli_replay *replay, const char *path);
