/* Tierce: a cache in three tiers (this process, this host, your origin) that does not serve a
 * value after its invalidation. docs/guarantees.md states the promises and their limits.
 *
 * Unless a declaration says otherwise:
 *  - A call is thread-safe, keeps no pointer to its arguments, and waits a bounded time.
 *  - A handle opened before fork() works in parent and child. Do not fork inside a callback and
 *    then return from it in the child.
 *  - A forked child's first call allocates, so even a put or an invalidation may then give
 *    TIERCE_NO_MEMORY, having changed nothing.
 *  - A callback runs with no lock held and may call the library, but not tierce_close. It must
 *    return: no longjmp, exception or thread cancellation may pass through the library.
 *  - An options struct starts as {0}, where zero means the default, and may be NULL.
 *  - After any status but TIERCE_OK and TIERCE_NOT_FOUND, tierce_last_error says why. */
#ifndef TIERCE_H
#define TIERCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TIERCE_API __attribute__((visibility("default")))

#define TIERCE_MAX_KEY_SIZE 8192
#define TIERCE_MAX_VALUE_SIZE 67108864 /* 64 MiB */
#define TIERCE_MAX_TAG_SIZE 1024
#define TIERCE_MAX_TAGS 1024      /* on one entry */
#define TIERCE_FOREVER UINT64_MAX /* as a TTL: none, whatever the cache's */

typedef enum {
    TIERCE_OK = 0,
    TIERCE_NOT_FOUND,
    TIERCE_INVALID,   /* a wrong argument, configuration or event */
    TIERCE_TOO_LARGE, /* past a stated limit */
    TIERCE_NO_MEMORY,
    TIERCE_UNAVAILABLE, /* the broker or L2 was needed and cannot be used */
    TIERCE_TIMEOUT,
    TIERCE_ORIGIN_FAILED, /* for an origin to return; any failure of its own is passed on too */
    TIERCE_OVERTAKEN      /* a ticketed put lost to a later change, and stored nothing */
} tierce_status;

typedef enum {
    TIERCE_TIER_NONE = 0,
    TIERCE_TIER_L1,
    TIERCE_TIER_L2,
    TIERCE_TIER_ORIGIN
} tierce_tier;

typedef struct tierce tierce;
typedef struct tierce_cache tierce_cache;
typedef struct tierce_reply tierce_reply;
typedef struct tierce_evictions tierce_evictions;

typedef struct {
    const void *data;
    size_t size;
} tierce_key;

/* A result. Starts as {0}; reuse it across gets and a hit allocates nothing. One thread at a time.
 * data is NUL-terminated, and valid until the value is next used or freed. */
typedef struct {
    char *data;
    size_t size;
    bool stale; /* past its deadline; only where the cache opts in */
    tierce_tier tier;
    uint64_t age_ms; /* since its load or put began */

    size_t capacity; /* The rest is the library's. */
    void *loan;
    uint64_t ticket[4];
    uint64_t spare[2];
} tierce_value;

TIERCE_API void tierce_value_free(tierce_value *value);

/* This thread's last failure: what failed, on what, and why. Valid until its next call. */
TIERCE_API const char *tierce_last_error(void);
TIERCE_API const char *tierce_version(void);

/* ---- Opening ---- */

typedef enum {
    TIERCE_LOG_DEBUG,
    TIERCE_LOG_INFO,
    TIERCE_LOG_WARNING,
    TIERCE_LOG_ERROR
} tierce_log_level;

typedef enum {
    TIERCE_EVENT_MISS,
    TIERCE_EVENT_EVICTED,
    TIERCE_EVENT_INVALIDATED,
    TIERCE_EVENT_PRESSURE
} tierce_event_kind;

typedef struct {
    tierce_event_kind kind;
    const char *cache; /* NULL for pressure */
    const char *cause;
    uint64_t count;
} tierce_event;

/* Turns an event into evictions, for a rule that names it as its "function". It must not call the
 * library except through `evictions`. If it fails, the rule's cache is cleared. */
typedef struct {
    const char *name;
    tierce_status (*call)(void *arg, const char *topic, const char *json,
                          tierce_evictions *evictions);
} tierce_key_function;

TIERCE_API tierce_status tierce_evict_key(tierce_evictions *evictions, const void *key,
                                          size_t key_size);
TIERCE_API tierce_status tierce_evict_tag(tierce_evictions *evictions, const char *tag);

/* The callbacks get `arg`, and may run on a library thread. on_log alone may run under the
 * library's locks, so it must not call the library or fork. */
typedef struct {
    void *arg;
    void (*on_log)(void *arg, tierce_log_level level, const char *message);
    void (*on_event)(void *arg, const tierce_event *event);
    const tierce_key_function *functions;
    size_t function_count;
    uint64_t spare[4];
} tierce_options;

/* With a bus and no live relay on this host, opening waits briefly to catch up. */
TIERCE_API tierce_status tierce_open(const char *config_json, tierce **out);
TIERCE_API tierce_status tierce_open_with(const char *config_json, const tierce_options *options,
                                          tierce **out);
TIERCE_API tierce_status tierce_open_file(const char *path, const tierce_options *options,
                                          tierce **out);

/* Waits for running callbacks and, briefly, for unsent changes. No call may start after it. */
TIERCE_API void tierce_close(tierce *t);

/* NULL if there is none. A cache lives until tierce_close. */
TIERCE_API tierce_cache *tierce_cache_named(tierce *t, const char *name);

/* config_json is what would stand under "caches" for this name. */
TIERCE_API tierce_status tierce_cache_add(tierce *t, const char *name, const char *config_json,
                                          tierce_cache **out);

/* Empties the cache on this host alone and frees its storage now. The cache stays usable. */
TIERCE_API tierce_status tierce_cache_drop(tierce_cache *cache);

/* ---- The origin ---- */

/* Runs on the thread that missed, for several keys at once. Returns TIERCE_OK after
 * tierce_reply_value, TIERCE_NOT_FOUND, or a failure, which is passed on and never cached. */
typedef tierce_status (*tierce_load_fn)(void *arg, const void *key, size_t key_size,
                                        tierce_reply *reply);

/* Answers replies[i] for keys[i]; one left without a value is not found. A failure fails all. */
typedef tierce_status (*tierce_load_many_fn)(void *arg, const tierce_key *keys,
                                             tierce_reply *const *replies, size_t count);

/* Either origin serves every get; with both, tierce_get_many uses the second. Setting the first
 * origin starts the warming that the cache's configuration asks for. */
TIERCE_API tierce_status tierce_set_origin(tierce_cache *cache, tierce_load_fn load, void *arg);
TIERCE_API tierce_status tierce_set_batch_origin(tierce_cache *cache, tierce_load_many_fn load,
                                                 void *arg);

/* If one of these fails, so does the load, whatever the origin returns. */
TIERCE_API tierce_status tierce_reply_value(tierce_reply *reply, const void *data, size_t size);
TIERCE_API tierce_status tierce_reply_tag(tierce_reply *reply, const char *tag);
TIERCE_API tierce_status tierce_reply_ttl(tierce_reply *reply, uint64_t ttl_ms);
TIERCE_API tierce_status tierce_reply_idle_ttl(tierce_reply *reply, uint64_t idle_ttl_ms);

/* Fails the load with this reason, and returns TIERCE_ORIGIN_FAILED. */
TIERCE_API tierce_status tierce_reply_error(tierce_reply *reply, const char *reason);

/* ---- Reading ---- */

/* Looks in L1, then L2, then asks the origin. Waits up to the cache's load_timeout for another
 * caller's load, then takes over or waits once more for the caller that did. A miss with no origin
 * leaves a ticket in *value for tierce_put. */
TIERCE_API tierce_status tierce_get(tierce_cache *cache, const void *key, size_t key_size,
                                    tierce_value *value);

typedef struct {
    tierce_load_fn load; /* instead of the cache's origin; never called after the get returns */
    void *arg;
    uint64_t timeout_ms; /* the most to wait for other callers' loads; then TIERCE_TIMEOUT */
    bool peek;           /* do not load */
    bool borrow;         /* lend a large value, read-only, instead of copying it. Free the
                            tierce_value before tierce_close. */
    uint64_t spare[2];
} tierce_get_options;

TIERCE_API tierce_status tierce_get_with(tierce_cache *cache, const void *key, size_t key_size,
                                         const tierce_get_options *options, tierce_value *value);

/* Gets keys[i] into values[i] and statuses[i], with one call of the batch origin for the misses
 * among each 16,384 keys. Returns the first status that is neither TIERCE_OK nor TIERCE_NOT_FOUND,
 * or TIERCE_OK. */
TIERCE_API tierce_status tierce_get_many(tierce_cache *cache, const tierce_key *keys, size_t count,
                                         tierce_value *values, tierce_status *statuses);

typedef struct {
    tierce_key key;
    const char *data;
    size_t size;
    tierce_tier tier;
    uint64_t age_ms;
    int64_t ttl_ms; /* until its deadline: INT64_MAX if none, zero or less once expired */
} tierce_entry;

/* Visits each live entry of L2 and this process's L1 once, until `visit` returns false. An entry
 * changed meanwhile may be missed. */
TIERCE_API tierce_status tierce_each(tierce_cache *cache, bool with_expired,
                                     bool (*visit)(void *arg, const tierce_entry *entry),
                                     void *arg);

/* ---- Changing ---- */

typedef struct {
    uint64_t ttl_ms;
    uint64_t idle_ttl_ms;
    const char *const *tags;
    size_t tag_count;
    /* The result of the miss that this put answers. The put then counts as a load: it is refused
     * if a change overtook it, and evicts nothing elsewhere. */
    const tierce_value *ticket;
    uint64_t spare[2];
} tierce_put_options;

/* Without a ticket, the older value is gone when this returns, even if it fails. */
TIERCE_API tierce_status tierce_put(tierce_cache *cache, const void *key, size_t key_size,
                                    const void *data, size_t size,
                                    const tierce_put_options *options);

/* These hold on this host when they return. They fail only for a wrong argument, or in a process
 * that has lost the use of its L2 directory while others may still have it. */
TIERCE_API tierce_status tierce_invalidate(tierce_cache *cache, const void *key, size_t key_size);
TIERCE_API tierce_status tierce_invalidate_tag(tierce_cache *cache, const char *tag);
TIERCE_API tierce_status tierce_clear(tierce_cache *cache);

/* Ends an entry's TTL now, but leaves it for stale_while_revalidate and stale_if_error. */
TIERCE_API tierce_status tierce_expire(tierce_cache *cache, const void *key, size_t key_size);

typedef enum {
    TIERCE_CHANGE_PUT,
    TIERCE_CHANGE_INVALIDATE,
    TIERCE_CHANGE_INVALIDATE_TAG /* key holds the tag */
} tierce_change_kind;

typedef struct {
    tierce_change_kind kind;
    tierce_key key;
    const void *data;
    size_t size;
    const tierce_put_options *options; /* without a ticket */
} tierce_change;

/* Makes the changes in order, thousands to an L2 transaction. Returns the first failure, having
 * made the other changes. */
TIERCE_API tierce_status tierce_apply(tierce_cache *cache, const tierce_change *changes,
                                      size_t count);

/* Sees the cached value (NULL if none) and replies with the next, or leaves it by not replying. */
typedef tierce_status (*tierce_update_fn)(void *arg, const tierce_value *current,
                                          tierce_reply *reply);

/* An atomic read-modify-write across the host's processes; `update` runs again if another change
 * came first. *result, if given, gets the value left in place. It never loads, and is refused on a
 * cache that the lease governs, where an outage would restart a count. */
TIERCE_API tierce_status tierce_update(tierce_cache *cache, const void *key, size_t key_size,
                                       tierce_update_fn update, void *arg, tierce_value *result);

/* ---- The bus ---- */

/* Applies the event on this host, then waits until the broker acknowledges it. */
TIERCE_API tierce_status tierce_publish(tierce *t, const char *topic, const char *json);

/* Waits until this host's changes and events so far hold on every host that can reach the broker.
 * tierce_last_error then names the hosts that did not confirm; after TIERCE_OK it is empty, or
 * names those whose lease ran out instead. */
TIERCE_API tierce_status tierce_sync(tierce *t, unsigned timeout_ms);

/* Calls `receive` on a library thread, in order, for each later event whose topic matches (exactly,
 * or by a trailing "*"), until tierce_close. With a bus, it fails if the broker does not answer. */
TIERCE_API tierce_status tierce_subscribe(tierce *t, const char *topic,
                                          void (*receive)(void *arg, const char *topic,
                                                          const char *json),
                                          void *arg);

/* ---- Warming and upkeep ---- */

/* Runs `warm`, which gets or puts what it likes, now and then every warm_interval; on a library
 * thread if the cache has warm_in_background. */
TIERCE_API tierce_status tierce_set_warmer(tierce_cache *cache,
                                           tierce_status (*warm)(void *arg, tierce_cache *cache),
                                           void *arg);

/* Brings keys into L1 in the background, from L2 or the origin. */
TIERCE_API tierce_status tierce_prefetch(tierce_cache *cache, const tierce_key *keys, size_t count);

/* These work on L2 and this process's L1. *count, if given, gets the number of keys evicted. */
TIERCE_API tierce_status tierce_evict_expired(tierce_cache *cache, size_t *count);
TIERCE_API tierce_status tierce_shrink(tierce_cache *cache, size_t max_entries, size_t *count);

/* ---- Telemetry ---- */

/* One cache in this process, then its host's bus and L2. docs/telemetry.md explains each field. */
typedef struct {
    uint64_t l1_hits, l2_hits, stale_hits, misses;
    uint64_t loads, load_errors, load_timeouts, loads_discarded, load_time_us;
    uint64_t evicted_expired, evicted_size, evicted_invalidated, evicted_pressure;
    uint64_t audits, audit_mismatches;
    uint64_t entries, bytes;
    double hit_rate;

    uint64_t bus_events, bus_lag, bus_gaps, bus_replays, bus_flushes, outbox_age_ms;
    uint64_t lease_left_ms;
    uint64_t l2_entries, l2_bytes, l2_max_bytes, l2_evictions, l2_faults, l2_damaged_records;
    uint64_t pressure; /* 0 normal, 1 high, 2 critical */
    uint64_t spare[16];
} tierce_stats;

TIERCE_API tierce_status tierce_get_stats(tierce_cache *cache, tierce_stats *stats);

typedef enum {
    TIERCE_REPORT_JSON = 0,
    TIERCE_REPORT_PROMETHEUS = 1,
    TIERCE_REPORT_HOST = 2 /* or-ed in: every process of the host, not only this one */
} tierce_report_flags;

/* Writes the figures of every cache, as text, into *text. */
TIERCE_API tierce_status tierce_report(tierce *t, unsigned flags, tierce_value *text);

/* Writes, as JSON, whether the key is cached and on what terms, or what removed it. */
TIERCE_API tierce_status tierce_explain(tierce_cache *cache, const void *key, size_t key_size,
                                        tierce_value *json);

#ifdef __cplusplus
}
#endif
#endif
