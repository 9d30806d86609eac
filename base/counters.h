/* What is counted for each cache. The name is that of the field in tierce_stats and in JSON, and
 * the stem of the Prometheus metric. The order is that of the totals in a host's control file. */
#pragma once

#define BASE_COUNTERS(X)                                                                           \
    X(l1_hits, "Gets answered by a process's own memory.")                                         \
    X(l2_hits, "Gets answered by the host's L2.")                                                  \
    X(stale_hits, "Gets answered with a value past its deadline.")                                 \
    X(misses, "Gets that found nothing usable in L1 or L2.")                                       \
    X(load_errors, "Loads that failed.")                                                           \
    X(load_timeouts, "Gets that gave up waiting for other callers' loads.")                        \
    X(loads_discarded, "Loads not stored because a change overtook them.")                         \
    X(load_time_us, "Time spent in the origin, summed over loads.")                                \
    X(evicted_expired, "Entries removed from L1 at the end of their life.")                        \
    X(evicted_size, "Entries removed from L1 to make room.")                                       \
    X(evicted_invalidated, "Entries removed from L1 by a change.")                                 \
    X(evicted_pressure, "Entries removed from L1 because memory was short.")                       \
    X(audits, "Hits that were loaded again for comparison.")                                       \
    X(audit_mismatches, "Audited hits that differed from the origin with no invalidation.")

/* Load times are counted in buckets whose bounds rise fourfold from this one; the last has none.
 * Their sum is the number of keys asked of the origin. */
enum {
    BASE_FIRST_BUCKET_US = 100,
    BASE_LOAD_BUCKETS = 10
};

enum base_counter {
#define X(name, help) BASE_COUNTER_##name,
    BASE_COUNTERS(X)
#undef X
    BASE_COUNTER_load_bucket,
    BASE_COUNTER_COUNT = BASE_COUNTER_load_bucket + BASE_LOAD_BUCKETS
};
