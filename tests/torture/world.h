/* What every process of a run shares: the cast, and one mapping with the origin and the ledger.
 * Any process but the director may be killed or stopped at any instruction, so nothing here has a
 * lock, and a word says only what is already true. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/util.h"
#include "tierce.h"

enum {
    HOSTS = 3,
    OUTSIDE = HOSTS, /* as a host: the publisher that has no cache */
    PROCESSES = 3,   /* of a host; the last is forked from another's handle */
    THREADS = 3,
    STALENESS_MS = 400,

    CACHES = 7,
    KEYS = 64,
    TAGS = 8,
    COUNTERS = 4,

    /* What a change names: a key, a tag, or the whole cache. */
    FIRST_TAG = KEYS,
    EVERYTHING = KEYS + TAGS,
    SUBJECTS,

    ACKS_KEPT = 32,
    CHANGES_KEPT = 1 << 18
};

struct cache_plan {
    const char *name, *options;
    unsigned burst; /* how many gets in a row a thread makes */
    bool local;     /* only events reach the other hosts */
    bool lasting;   /* left alone, every entry stays in some tier */
    bool serves_stale;
};

extern const struct cache_plan cache_plans[CACHES];
extern tierce_key subject_names[EVERYTHING]; /* terminated */

/* Odd keys carry a tag. The others keep to the library's quickest path. */
static inline unsigned tag_of(unsigned key)
{
    return key % 2 ? FIRST_TAG + key / 2 % TAGS : EVERYTHING;
}

/* A soft expiry, like the lease, forbids a value only as a fresh one. */
enum force {
    HARD,
    SOFT,
    FORCES
};

enum change_kind {
    INVALIDATION,
    EXPIRY,
    PUT,
    EVENT
};

struct change {
    _Atomic uint64_t version;
    _Atomic uint64_t last_current; /* of a put: see judge.c */
    _Atomic bool superseded;       /* by a later change of the same tierce_apply */
    enum change_kind kind;
    unsigned host, cache, subject;
    pid_t pid;
    uint32_t began_ms, returned_ms;
};

/* Each word holds the version of a change to one subject, or zero. */
struct ledger {
    _Atomic uint64_t floor[HOSTS];    /* the newest that has returned there, or been confirmed */
    _Atomic uint64_t newest_ack;      /* the newest that the broker is known to have */
    _Atomic uint64_t outgoing[HOSTS]; /* the newest that the host's next tierce_sync must cover */
    _Atomic uint64_t ack_count, acks[ACKS_KEPT]; /* version << 32 | a time after its ack */
};

#define TALLIES(X)                                                                                 \
    X(READS, "reads")                                                                              \
    X(L1_HITS, "from L1")                                                                          \
    X(L2_HITS, "from L2")                                                                          \
    X(STALE_HITS, "marked stale")                                                                  \
    X(FAILED_READS, "failed or timed out")                                                         \
    X(LAGGING_READS, "behind another host's change, within the bound")                             \
    X(LOADS, "loads")                                                                              \
    X(CHANGES, "changes")                                                                          \
    X(ACKS, "events acknowledged")                                                                 \
    X(CONFIRMATIONS, "confirmations")                                                              \
    X(UPDATES, "updates of counters")                                                              \
    X(HICCUPS, "pauses in mid-call")

enum tally {
#define X(name, text) name,
    TALLIES(X)
#undef X
    TALLY_COUNT
};

/* One thread's, and then that of the thread which replaces it. */
struct post {
    _Alignas(BASE_CACHE_LINE) _Atomic uint64_t tallies[TALLY_COUNT];
    _Atomic uint64_t first_open, last_open; /* the versions of its latest changes */
    _Atomic bool recovered;
};

enum {
    FORK_WANTED = -1
};

/* One process's, likewise. */
struct place {
    _Atomic pid_t pid;
    _Atomic bool ending; /* set before the director kills it or has it leave */
    _Atomic bool relay;
    _Atomic uint32_t synced_ms; /* when its host's lease last began */
    struct post posts[THREADS];
};

struct counter {
    _Atomic uint64_t floor;
    _Atomic uint64_t recent[64];
};

struct world {
    /* Fixed before the first fork. */
    uint64_t seed, began_ms;
    pid_t director;
    int notes_fd;

    _Atomic bool failed, calm;
    _Atomic uint64_t births;

    _Alignas(BASE_CACHE_LINE) _Atomic uint64_t version; /* the origin's; each change raises it */
    _Atomic uint64_t absent[HOSTS][CACHES][KEYS];       /* when the origin last said "not found" */

    struct {
        _Alignas(BASE_CACHE_LINE) _Atomic uint32_t synced_ms;
        _Atomic unsigned spotlight; /* a cache * KEYS + key that some thread is slow with */
        _Atomic int ballast_owed, storm_owed;
        struct counter counters[COUNTERS];
        struct place places[PROCESSES];
    } hosts[HOSTS];
    struct place outside;

    struct ledger ledgers[CACHES][SUBJECTS][FORCES];
    struct change changes[CHANGES_KEPT];
};

extern struct world *world;

void world_create(uint64_t seed, bool verbose);

/* Since the run began, rounded down. */
uint32_t world_ms(void);

/* This thread's random numbers: from zero to below `bound`. */
void world_seed_thread(void);
unsigned draw(unsigned bound);

static inline bool one_in(unsigned odds)
{
    return draw(odds) == 0;
}

/* Where this thread counts. The library's threads share one post of their process. */
extern _Thread_local struct post *own_post;
extern struct place *own_place;
extern unsigned own_host;

static inline void tally(enum tally what, uint64_t amount)
{
    struct post *post = own_post ? own_post : own_place->posts;
    atomic_fetch_add_explicit(&post->tallies[what], amount, memory_order_relaxed);
}

uint64_t world_total(enum tally what);

/* Adds a line to the story of faults and of the library's log, whose end a failure shows. */
__attribute__((format(printf, 1, 2))) void world_note(const char *format, ...);

/* Prints the run's first failure, and ends the calling process. */
__attribute__((format(printf, 1, 2))) _Noreturn void world_fail(const char *format, ...);
