/* What L1's tests share: numbered keys whose values can be told right from wrong. */
#pragma once

#include "l1/l1.h"
#include "tests/support/support.h"

enum {
    RIG_POLICIES = BASE_POLICY_ARC + 1,
    RIG_VECTORS = L1_WIDE_VECTORS + 1,
    RIG_MIB = 1 << 20
};

/* The widest that rig_hit uses, as an l1_vectors, if the processor has them. */
extern int rig_vectors;
bool rig_hit(struct l1 *l1, const void *key, size_t key_size, uint64_t now_ms, tierce_value *value);

struct l1 *rig_new(int policy, uint64_t max_entries, uint64_t max_bytes);

/* A key's length, and how many extra words it has, follow from its number. A value, of eight
 * bytes to RIG_MIB, follows from its key and its version. Over 2 KiB, one thread at a time. */
tierce_status rig_put(struct l1 *l1, uint32_t key, uint32_t version, size_t size);
bool rig_remove(struct l1 *l1, uint32_t key);

/* Puts version 1 of the keys from `first` up to `end`. */
void rig_fill(struct l1 *l1, uint32_t first, uint32_t end, size_t size);

/* The version, or zero if the key is absent. Fails the test on a damaged value. rig_get counts as
 * a use, and takes the fastest path that it can. */
uint32_t rig_get(struct l1 *l1, uint32_t key);
uint32_t rig_peek(struct l1 *l1, uint32_t key);

/* The key and the version of an item that rig_put stored. */
uint32_t rig_key_of(const struct l1_item *item);
uint32_t rig_version_of(const struct l1_item *item);

struct l1_stats rig_stats(struct l1 *l1);

/* Calls l1_maintain until it is done. */
void rig_settle(struct l1 *l1);

uint32_t rig_random(uint64_t *seed);

/* Runs `run` on `count` threads, numbered from zero, and waits for them. */
void rig_threads(unsigned count, void (*run)(void *arg, unsigned number), void *arg);

/* Cheap enough for a loop, unlike ck_assert. */
#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("%s", #condition);                                                        \
    } while (0)
