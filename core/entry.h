/* A value with its terms, on its way into L1 and L2, and what those terms are once it is in L1. */
#pragma once

#include "core/view.h"
#include "l1/l1.h"
#include "origin/reply.h"

struct core_entry {
    uint64_t id;
    uint64_t key_hash; /* from l1_prepare_put, or zero */
    struct l2_record record;
    tierce_status in_l1, in_l2; /* how storing went */
    struct core_entry *next;    /* in a batch */
};

/* The extra words of an L1 entry that needs more than a deadline. */
enum core_extra {
    CORE_EXTRA_POSITION,      /* its tags stood at this position; perhaps with CORE_PLAIN_BIT */
    CORE_EXTRA_FLAGS,         /* L2's flags, and load_ms in the high half */
    CORE_EXTRA_DEADLINE_MS,   /* which reads do not push back */
    CORE_EXTRA_IDLE_TTL_MS,   /* or zero */
    CORE_EXTRA_L2_EXPIRES_MS, /* as L2 was last told */
    CORE_EXTRA_TAGS           /* their ids, to the end */
};

/* Marks an entry whose extra words need nothing of a hit while no tag changes. L1's floor is this
 * plus the cache's last tag mark, so it serves those whose tags stood since, and no others. */
#define CORE_PLAIN_BIT (UINT64_C(1) << 63)

/* An entry whose life starts at view->now_ms. The ticket and `reply` give the rest of its terms.
 * With `absent`, it records that the origin has no such key. */
void core_make_entry(const struct core_view *view, tierce_key key, const struct base_ticket *ticket,
                     const tierce_reply *reply, bool absent, struct core_entry *entry);

/* How long past its deadline an entry of this cache may still be served. */
uint64_t core_keep_ms(const tierce_cache *cache);

/* Stores it if it is current; else TIERCE_OVERTAKEN. */
tierce_status core_store_in_l1(const struct core_view *view, const struct core_entry *entry,
                               bool despite_puts);

/* Stores the results of loads in both tiers, each if it is current. */
void core_store_loads(const struct core_view *view, struct core_entry *entries);

/* The status of a store that had to succeed in some tier. */
tierce_status core_stored_status(const struct core_entry *entry);

/* Inside an L1 read or callback. The first notes its finding, to spare the next look. */
bool core_l1_tags_stand(const struct core_view *view, const struct l1_item *item);
uint64_t core_l1_position(const struct l1_item *item); /* only if it has extra words */
uint64_t core_l1_expires_ms(const struct l1_item *item);
bool core_l1_is_absent(const struct l1_item *item);

void core_expire_in_l1(tierce_cache *cache, const void *key, size_t key_size, uint64_t at_ms);
