/* How the limits are shared out: each lane has a quota, and the rest is spare. Under the lane's
 * lock. */
#pragma once

#include "l1/lane.h"

/* Takes what is `wanted`, and a slice more, as far as there is any to spare. */
static inline int64_t l1_quota_take(_Atomic int64_t *spare, int64_t wanted, _Atomic int64_t *slice)
{
    for (int64_t seen = wanted > 0 ? base_peek(spare) : 0; seen > 0;) {
        int64_t taken = (int64_t)base_min((uint64_t)seen, (uint64_t)(wanted + base_peek(slice)));
        if (atomic_compare_exchange_weak(spare, &seen, seen - taken))
            return taken;
    }
    return 0;
}

/* Gives the lane quota for this much more, as far as the cache has any to spare. */
static inline void l1_lane_draw(struct l1_lane *lane, int64_t entries, int64_t bytes)
{
    struct l1 *l1 = lane->l1;
    entries += base_peek(&lane->entries) - lane->entry_quota;
    bytes += base_peek(&lane->bytes) - lane->byte_quota;
    lane->entry_quota += l1_quota_take(&l1->spare_entries, entries, &l1->entry_slice);
    lane->byte_quota += l1_quota_take(&l1->spare_bytes, bytes, &l1->byte_slice);
}

static inline void l1_quota_give_back(_Atomic int64_t *spare, int64_t *quota, int64_t used,
                                      int64_t slice)
{
    if (BASE_UNLIKELY(*quota - used > 2 * slice)) {
        *spare += *quota - used - slice;
        *quota = used + slice;
    }
}

/* Hands back the quota that the lane does not use, but for some bytes if `keep_some`. */
static inline void l1_lane_refund(struct l1_lane *lane, bool keep_some)
{
    struct l1 *l1 = lane->l1;
    l1_quota_give_back(&l1->spare_entries, &lane->entry_quota, base_peek(&lane->entries),
                       base_peek(&l1->entry_slice));
    l1_quota_give_back(&l1->spare_bytes, &lane->byte_quota, base_peek(&lane->bytes),
                       keep_some ? base_peek(&l1->byte_slice) : 0);
}

/* How far memory may run ahead of the count, in bodies being built and nodes not yet freed. */
static inline int64_t l1_leeway(struct l1 *l1)
{
    return (int64_t)base_min(base_max((uint64_t)base_peek(&l1->max_bytes) / 32, 256 << 10),
                             16 << 20);
}
