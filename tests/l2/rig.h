/* An L2 in a new directory, and records whose bytes follow from their id and version. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "l2/l2.h"
#include "tests/support/support.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

struct rig {
    const char *directory;
    char data_path[PATH_MAX], lock_path[PATH_MAX];
    uint64_t max_bytes;
    void *shared;
    struct l2 *l2;
};

struct rig rig_create(uint64_t max_bytes);
tierce_status rig_open(struct rig *rig, enum l2_start start);
void rig_close(struct rig *rig, bool last);
struct l2_stats rig_stats(const struct rig *rig);

uint64_t rig_id(uint64_t cache, uint64_t number);

/* The same sequence in every run. */
uint64_t rig_random(uint64_t bound);

/* From 10 bytes to about `max`, with each doubling equally likely. */
size_t rig_random_size(size_t max);

/* Its position is `version`. Valid until the thread's next call. */
struct l2_record rig_record(uint64_t id, uint64_t version, size_t size);

void rig_lock(const struct rig *rig);
void rig_commit(const struct rig *rig); /* and unlock */

/* One put in a transaction of its own. */
tierce_status rig_store(const struct rig *rig, uint64_t id, struct l2_record record);
void rig_put(const struct rig *rig, uint64_t id, uint64_t version, size_t size);

/* Zero if it is not found. Fails the test if its bytes are not its version's. */
uint64_t rig_version(const struct rig *rig, uint64_t id);

/* How many of a cache's numbers, from `first` up to `end`, are found. */
uint64_t rig_count(const struct rig *rig, uint64_t cache, uint64_t first, uint64_t end);

/* Frees what the calling thread's records were kept in. */
void rig_end_thread(void);

/* Runs `work` in a process that has joined the L2, and returns once it has stopped or ended. */
pid_t rig_child(struct rig *rig, void (*work)(struct rig *rig));
void rig_kill(pid_t child);

/* ck_assert without its cost when it passes, for loops. */
#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("%s: %s", #condition, tierce_last_error());                               \
    } while (0)
