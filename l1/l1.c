/* Making, clearing and ending a cache. lane.h has the locking rules. */
#include "base/status.h"
#include "l1/lane.h"

static const struct l1_policy *const policies[] = {
    [BASE_POLICY_ADAPTIVE] = &l1_adaptive, [BASE_POLICY_LRU] = &l1_lru,
    [BASE_POLICY_LFU] = &l1_lfu,           [BASE_POLICY_FIFO] = &l1_fifo,
    [BASE_POLICY_RANDOM] = &l1_random,     [BASE_POLICY_ARC] = &l1_arc};

static atomic_bool numbers_taken[L1_MAX_CACHES];
_Atomic uint8_t l1_vectors;

static enum l1_vectors best_vectors(void)
{
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2"))
        return L1_NO_VECTORS;
    /* Processors older than VBMI2 slow their clock for AVX-512. */
    if (__builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl"))
        return L1_WIDE_VECTORS;
#endif
    return L1_NARROW_VECTORS;
}

static bool take_number(struct l1 *l1)
{
    for (l1->number = 0; l1->number < L1_MAX_CACHES; l1->number++)
        if (!numbers_taken[l1->number] && !atomic_exchange(&numbers_taken[l1->number], true))
            return true;
    return false;
}

tierce_status l1_create(enum base_policy policy, uint64_t max_entries, uint64_t max_bytes,
                        struct l1 **out)
{
    struct l1 *l1 = l1_array_new(sizeof *l1);
    if (!l1)
        return base_no_memory();
    if (!take_number(l1)) {
        l1_array_free(l1, sizeof *l1);
        return base_fail(TIERCE_TOO_LARGE, "this process has %d caches, the most; close some",
                         L1_MAX_CACHES);
    }
    l1_vectors = best_vectors();
    l1->local_offset = offsetof(struct l1_thread, locals) + l1->number * sizeof(struct l1_local);
    l1->floor = UINT64_MAX;
    l1->policy = policies[policy];
    l1->bytes_per_entry = L1_TABLE_BYTES_PER_ENTRY + l1->policy->bytes_per_entry;
    l1->orders_hits = l1->policy->touch;
    l1->hits_before = l1_epoch_hits(l1->number);
    l1_index_init(&l1->index);
    if (!l1_lane_add(l1)) {
        l1_destroy(l1);
        return base_no_memory();
    }

    l1_unlock_all(l1);
    l1_set_limits(l1, max_entries, max_bytes, L1_SIZE);
    *out = l1;
    return TIERCE_OK;
}

void l1_destroy(struct l1 *l1)
{
    if (!l1)
        return;
    for (unsigned i = 0; i < l1->lane_count; i++)
        l1_lane_destroy(l1->lanes[i]);
    l1_index_destroy(&l1->index);
    numbers_taken[l1->number] = false;
    l1_array_free(l1, sizeof *l1);
    while (l1_arena_purge(0))
        ;
    l1_bodies_trim(false);
}

void l1_after_fork(void)
{
    l1_epoch_after_fork();
    l1_arena_after_fork();
}

void l1_clear(struct l1 *l1, enum l1_cause cause)
{
    l1_lock_all(l1);
    l1_index_clear(&l1->index);
    l1->cleared_epoch = l1_epoch_advance();
    for (unsigned i = 0; i < l1->lane_count; i++)
        l1_lane_clear(l1->lanes[i], cause);
    l1_unlock_all(l1);
}

void l1_get_stats(struct l1 *l1, struct l1_stats *stats)
{
    *stats = (struct l1_stats){.hits = l1_epoch_hits(l1->number) - l1->hits_before};
    l1_lock_all(l1);
    for (unsigned i = 0; i < l1->lane_count; i++) {
        struct l1_lane *lane = l1->lanes[i];
        stats->entries += (uint64_t)lane->entries;
        stats->bytes += (uint64_t)lane->bytes;
        for (size_t cause = 0; cause < L1_CAUSES; cause++)
            stats->evicted[cause] += lane->evicted[cause];
    }
    l1_unlock_all(l1);
}
