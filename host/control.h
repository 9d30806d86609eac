/* The control file: what a host's processes share besides LMDB. Without an L2 the same layout lies
 * in one process's own memory.
 *
 *     struct host_control | journal ring | key marks | tag marks | L2's part
 *
 * Any process may be killed or stopped between two stores, so each structure is written in an order
 * that is safe at every step, and nothing that a get needs takes a lock. */
#pragma once

#include <stdatomic.h>

#include "base/config.h"
#include "base/gate.h"
#include "base/util.h"
#include "host/sweep.h"

#define HOST_CONTROL_NAME "control" /* in the L2 directory */

enum {
    HOST_FORMAT_VERSION = 1,
    HOST_HEARTBEATS = 4096,
    HOST_EPOCHS = 256,
    HOST_CLAIM_BUCKETS = 512,
    HOST_CLAIM_WAYS = 8,
    HOST_TOTALS = 48,
    HOST_GAUGES = 4096,
    HOST_GRAVES = 8192,
    HOST_MARK_WAYS = 7,
    HOST_CAUSE_WORDS = 16
};

/* What a clear adds to a generation: even, so that none is zero, and irregular, so that a damaged
 * one is not an earlier one. */
#define HOST_GENERATION_STEP UINT64_C(0x9e3779b97f4a7c16)

#define HOST_OWN_LINE _Alignas(BASE_CACHE_LINE)

/* Fixed when the file is made. */
struct host_identity {
    char magic[8];
    uint64_t version;
    uint64_t id;     /* what the bus knows this host by */
    uint64_t secret; /* seeds every hash */
    uint64_t boot;   /* a hash of the boot id and the clock's offset */
    uint64_t l2_max_bytes;
    uint64_t ring_bytes, key_mark_bytes, tag_mark_bytes, l2_shared_bytes;
    uint64_t owes_every_cache; /* it replaced a file whose unsent changes could not be read */
    uint64_t checksum;
};

struct host_cache {
    char name[BASE_MAX_NAME_SIZE + 1];
    uint64_t name_checksum;

    /* Starts at random, so that no ticket or entry fits a cache that it was not made for. */
    HOST_OWN_LINE _Atomic uint64_t generation;
    _Atomic uint64_t last_tag_mark;
    _Atomic bool fleet; /* other hosts' changes apply to it */
    _Atomic bool ruled; /* a registered rule names it */

    HOST_OWN_LINE _Atomic uint64_t outgoing_end; /* of its last record for the outbox */
    _Atomic uint64_t clears_owed, clears_paid, owed_since_ms;
    _Atomic uint64_t held_ms;
    _Atomic uint64_t cleared_ms, cleared_at;       /* the time, and the journal's head */
    _Atomic uint64_t cleared_by[HOST_CAUSE_WORDS]; /* text, for people only */
    _Atomic uint64_t totals[HOST_TOTALS];

    HOST_OWN_LINE struct host_sweep sweep;
    _Atomic uint64_t dropped_generation; /* it came of a drop, which no warming follows */

    HOST_OWN_LINE _Atomic uint32_t permits[BASE_MAX_LOADS]; /* members that are loading */
};

struct host_rule {
    char topic[BASE_MAX_TOPIC_SIZE + 1];
    char argument[BASE_MAX_TEMPLATE_SIZE + 1];
    uint32_t cache, action;
};

struct host_rule_slot {
    _Atomic uint64_t held_ms; /* zero while free */
    _Atomic uint64_t hash;
    struct host_rule rule;
};

struct host_claim {
    uint64_t id, position, generation, began_ms, deadline_ms;
    uint32_t member;
    _Atomic uint32_t state; /* a futex; see loads.c */
};

/* The latest changes of seven keys or tags, and a bound on those it has had to forget. */
struct host_marks {
    HOST_OWN_LINE _Atomic uint64_t floor;
    _Atomic uint64_t ids[HOST_MARK_WAYS];
    _Atomic uint64_t marks[HOST_MARK_WAYS];
};

struct host_gauge {
    _Atomic uint64_t owner; /* member << 8 | cache */
    _Atomic uint64_t entries, bytes, pressure;
};

struct host_grave {
    _Atomic uint64_t mark, expires_ms;
    _Atomic uint64_t check; /* the sum of those and the key's id */
};

struct host_control {
    struct host_identity identity;

    /* Set by the first process, while it is alone. */
    uint64_t pid_namespace, bus;
    bool has_l2;
    _Atomic bool ready;
    uint64_t seal; /* set by the last process to leave; zero while in use, and after a crash */

    /* All that a hit reads: it moves after anything that may make an L1 entry wrong. */
    HOST_OWN_LINE _Atomic uint64_t pulse;
    _Atomic bool retired;
    _Atomic bool displaced; /* it was deleted before it was retired */

    HOST_OWN_LINE struct base_gate journal_gate; /* guards writes to the ring and the marks */
    uint64_t marks_digest;
    _Atomic uint64_t outgoing_end;
    HOST_OWN_LINE _Atomic uint64_t head;

    /* L2 holds nothing that a key record before `settled` covers, and nothing valid before
     * `l2_floor`. Both move under L2's gate. */
    HOST_OWN_LINE _Atomic uint64_t settled;
    _Atomic uint64_t settled_bound; /* its copy, stored first, by which damage shows */
    _Atomic uint64_t l2_floor, l2_era, l2_faults;

    HOST_OWN_LINE _Atomic uint64_t synced_ms;
    _Atomic uint64_t syncs, least_staleness_ms, greatest_staleness_ms;
    _Atomic bool broker_silent;

    HOST_OWN_LINE _Atomic uint64_t relay; /* see relay.c, as for the cursor */
    _Atomic uint64_t sent;                /* the broker has every outgoing record before this */
    _Atomic bool relay_asleep;
    _Atomic uint64_t bus_newest, bus_events, bus_gaps, bus_replays, bus_flushes;
    _Atomic uint64_t cursor, epoch_count, epochs[HOST_EPOCHS];

    HOST_OWN_LINE _Atomic uint32_t bell; /* a futex on which the library's threads doze */
    _Atomic uint32_t member_count;
    _Atomic uint64_t heartbeats_ms[HOST_HEARTBEATS];

    struct base_gate registry_gate; /* guards additions to caches and rules */
    _Atomic uint32_t cache_count;
    _Atomic uint64_t rules_version;
    struct host_cache caches[BASE_MAX_CACHES + 1]; /* numbered from 1 */
    _Atomic uint32_t rule_count;
    struct host_rule_slot rules[BASE_MAX_RULES];

    struct base_gate claims_gate;
    struct host_claim claims[HOST_CLAIM_BUCKETS][HOST_CLAIM_WAYS];

    struct host_gauge gauges[HOST_GAUGES];
    struct host_grave graves[HOST_GRAVES];
};

/* One process's hold on a control file. */
struct host {
    struct host_control *control;
    _Atomic uint64_t *ring;
    struct host_marks *key_marks, *tag_marks;
    void *l2_shared;
    size_t mapped_bytes;

    uint32_t member; /* this hold's number, never zero */
    uint32_t pid;
    const char *directory; /* NULL for a host of one process */
    int lock_fd;           /* -1 without a directory */
    int wake_fds[2];       /* to read and to write; -1 without a bus */
};

/* The sizes of a new control file's parts, for an L2 of this size or, with zero, none. */
void host_control_plan(struct host_identity *identity, uint64_t l2_max_bytes,
                       uint64_t l2_shared_bytes, bool bus);
size_t host_control_size(const struct host_identity *identity);

/* Maps the file, or fresh memory if fd is -1, and points the host at its parts. */
bool host_control_map(struct host *host, int fd, const struct host_identity *identity);

bool host_identity_is_sound(const struct host_identity *identity);

/* A checksum of the words that decide what is current, and that no other part can vouch for. */
uint64_t host_control_seal(const struct host_control *control);

/* Whether the parts that outlive the processes agree with each other. Only while alone. */
bool host_control_is_sound(const struct host *host);

/* Forgets all that belonged to earlier processes. Only while alone. */
void host_control_reset(struct host_control *control);
