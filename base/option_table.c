/* Every option. After changing a row, run `./run docs` to bring the reference up to date. */
#include "base/address.h"
#include "base/options.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define TIB (MIB * MIB)
#define SECOND UINT64_C(1000)
#define HOUR (3600 * SECOND)
#define DAY (24 * HOUR)
#define DECADE (3650 * DAY)
#define PATH_SIZE 4000

/* X(name, member, type, least, most, default, words, help) */
/* clang-format off */
#define DOCUMENT_OPTIONS(X)                                                                        \
    X("l2", l2, PART, 0, 0, 0, NULL,                                                               \
      "The tier that a host's processes share. Without it, each process is a host of its own.")    \
    X("bus", bus, PART, 0, 0, 0, NULL,                                                             \
      "The link to the broker. Without it, changes and events stay on this host.")                 \
    X("memory", memory, PART, 0, 0, 0, NULL, "When to give memory back.")                          \
    X("caches", caches, PART, 0, 0, 0, NULL, "An object: each cache's name, then its options.")    \
    X("rules", rules, PART, 0, 0, 0, NULL, "An array: what each event evicts.")

#define L2_OPTIONS(X)                                                                              \
    X("path", path, TEXT, 1, PATH_SIZE, 0, NULL,                                                   \
      "Required. A directory on a local file system. A relative path starts at the working "       \
      "directory.")                                                                                \
    X("max_size", max_bytes, SIZE, MIB, TIB, 256 * MIB, NULL,                                      \
      "The most that all caches together keep there.")

#define BUS_OPTIONS(X)                                                                             \
    X("broker", broker, TEXT, 1, 512, 0, BASE_DEFAULT_BROKER,                                      \
      "The broker's `--listen` endpoint: `tcp://HOST:PORT` or `ipc://PATH`.")                      \
    X("max_staleness", max_staleness_ms, DURATION, 50, DAY, 5 * SECOND, NULL,                      \
      "How long a host that is cut off may serve a value that an event has invalidated.")          \
    X("timeout", timeout_ms, DURATION, 1, HOUR, 3 * SECOND, NULL,                                  \
      "How long a call waits for the broker.")                                                     \
    X("host_name", host_name, TEXT, 1, BASE_MAX_NAME_SIZE, 0, NULL,                                \
      "What the broker calls this host, if not the machine's name.")                               \
    X("broker_key_file", broker_key_file, TEXT, 1, PATH_SIZE, 0, NULL,                             \
      "The broker's public CURVE key, from `tierce keygen`. Needs `key_file`.")                    \
    X("key_file", key_file, TEXT, 1, PATH_SIZE, 0, NULL,                                           \
      "This host's secret CURVE key. Needs `broker_key_file`.")

#define MEMORY_OPTIONS(X)                                                                          \
    X("watch", watch, FLAG, 0, 0, true, NULL,                                                      \
      "Watch the memory in use, against the cgroup's limit or else the machine's.")                \
    X("high_percent", high_percent, COUNT, 1, 99, 70, NULL,                                        \
      "From here, TTLs are halved and limits tightened.")                                          \
    X("critical_percent", critical_percent, COUNT, 2, 100, 85, NULL,                               \
      "From here, caches are emptied, lowest `priority` first, and an alert is raised.")           \
    X("hysteresis_percent", hysteresis_percent, COUNT, 0, 50, 5, NULL,                             \
      "How far use must fall below a threshold to leave its level.")

#define CACHE_OPTIONS(X)                                                                           \
    X("max_size", max_bytes, SIZE, KIB, 64 * TIB, 64 * MIB, "unlimited",                           \
      "The memory that L1 may use in each process, overhead included. If only `max_entries` is "   \
      "given: 1GiB, or unlimited if that is.")                                                     \
    X("max_entries", max_entries, COUNT, 1, UINT32_MAX, 0, "unlimited",                            \
      "The entries that L1 may hold in each process.")                                             \
    X("policy", policy, CHOICE, 0, 0, BASE_POLICY_ADAPTIVE, "adaptive lru lfu fifo random arc",    \
      "What L1 evicts when it is full.")                                                           \
    X("l2", l2, FLAG, 0, 0, true, NULL,                                                            \
      "Keep values in L2 too, if there is one. Changes reach every process either way.")           \
    X("l2_policy", l2_policy, CHOICE, 0, 0, BASE_L2_RECENCY, "recency fifo",                       \
      "What L2 evicts when it is full. Recency is approximate, and counts hits in L1.")            \
    X("scope", scope, CHOICE, 0, 0, BASE_SCOPE_FLEET, "host fleet",                                \
      "How far puts, invalidations and clears reach. Without a bus: `host`.")                      \
    X("priority", priority, CHOICE, 0, 0, BASE_PRIORITY_NORMAL, "low normal high",                 \
      "Which caches are emptied first when memory is critical.")                                   \
    X("ttl", ttl_ms, DURATION, 1, DECADE, 0, "none",                                               \
      "How long an entry lives after its load or put.")                                            \
    X("idle_ttl", idle_ttl_ms, DURATION, 1, DECADE, 0, "none",                                     \
      "How long an entry lives after its last read, in any process of the host.")                  \
    X("l1_ttl", l1_ttl_ms, DURATION, 1, DECADE, 0, "none",                                         \
      "How long L1 keeps an entry, if less than L2 does.")                                         \
    X("not_found_ttl", not_found_ttl_ms, DURATION, 1, DECADE, 0, "none",                           \
      "How long the origin's \"not found\" is cached. Without it, the origin is asked each time.") \
    X("jitter", jitter_ms, DURATION, 0, DECADE, 0, "none",                                         \
      "Shortens each TTL by a random time up to this, so that entries do not expire together.")    \
    X("sweep_interval", sweep_interval_ms, DURATION, 1, DAY, SECOND, "off",                        \
      "How often the memory of expired entries is reclaimed. Reads check deadlines regardless.")   \
    X("load_timeout", load_timeout_ms, DURATION, 1, DAY, 10 * SECOND, NULL,                        \
      "How long a get waits for another caller's load.")                                           \
    X("max_loads", max_loads, COUNT, 1, BASE_MAX_LOADS, 64, NULL,                                  \
      "How many loads may run at once.")                                                           \
    X("refresh_after", refresh_after_ms, DURATION, 1, DECADE, 0, "none",                           \
      "A hit on an entry older than this reloads it in the background.")                           \
    X("early_refresh", early_refresh, FLAG, 0, 0, false, NULL,                                     \
      "Reload at a random time before expiry: the slower the load, the earlier.")                  \
    X("stale_while_revalidate", stale_while_revalidate_ms, DURATION, 0, DECADE, 0, "none",         \
      "How long after expiry a value is served, marked stale, while it is reloaded.")              \
    X("stale_if_error", stale_if_error_ms, DURATION, 0, DECADE, 0, "none",                         \
      "How long after expiry a value is served, marked stale, if the origin fails.")               \
    X("audit_one_in", audit_one_in, COUNT, 1, UINT32_MAX, 0, "off",                                \
      "Reload one hit in this many, and report a value that changed with no invalidation.")        \
    X("warm_keys", warm_keys, KEYS, 0, 1000000, 0, NULL,                                           \
      "Keys to load as soon as the cache has an origin.")                                          \
    X("warm_from_l2", warm_from_l2, FLAG, 0, 0, false, NULL,                                       \
      "Fill a new process's L1 from L2.")                                                          \
    X("warm_hottest", warm_hottest, COUNT, 1, 1000000, 0, "off",                                   \
      "Reload this many of the keys that were hottest before a restart or a flush.")               \
    X("warm_in_background", warm_in_background, FLAG, 0, 0, false, NULL,                           \
      "Warm on a library thread, not in the call that sets the origin or the warmer.")             \
    X("warm_interval", warm_interval_ms, DURATION, 1, DECADE, 0, "off",                            \
      "Warm again this often.")

#define RULE_OPTIONS(X)                                                                            \
    X("topic", topic, TEXT, 1, BASE_MAX_TOPIC_SIZE, 0, NULL,                                       \
      "Required. Matches exactly or, with a trailing `*`, by prefix.")                             \
    X("cache", cache, TEXT, 1, BASE_MAX_NAME_SIZE, 0, NULL,                                        \
      "Required. A name under `caches`.")                                                          \
    X("key", key, TEXT, 1, BASE_MAX_TEMPLATE_SIZE, 0, NULL,                                        \
      "A template for the keys to invalidate.")                                                    \
    X("tag", tag, TEXT, 1, BASE_MAX_TEMPLATE_SIZE, 0, NULL,                                        \
      "A template for the tags to invalidate.")                                                    \
    X("clear", clear, FLAG, 0, 0, false, NULL, "Clear the cache.")                                 \
    X("function", function, TEXT, 1, BASE_MAX_NAME_SIZE, 0, NULL,                                  \
      "The name of a `tierce_key_function` given to `tierce_open_with`.")
/* clang-format on */

#define ROW(owner, name, member, type, ...)                                                        \
    {name, offsetof(struct owner, member), BASE_OPTION_##type, __VA_ARGS__},
#define DOCUMENT_ROW(...) ROW(base_config, __VA_ARGS__)
#define L2_ROW(...) ROW(base_l2_config, __VA_ARGS__)
#define BUS_ROW(...) ROW(base_bus_config, __VA_ARGS__)
#define MEMORY_ROW(...) ROW(base_memory_config, __VA_ARGS__)
#define CACHE_ROW(...) ROW(base_cache_config, __VA_ARGS__)
#define RULE_ROW(...) ROW(base_rule_options, __VA_ARGS__)

const struct base_option base_document_options[] = {DOCUMENT_OPTIONS(DOCUMENT_ROW){0}};
const struct base_option base_l2_options[] = {L2_OPTIONS(L2_ROW){0}};
const struct base_option base_bus_options[] = {BUS_OPTIONS(BUS_ROW){0}};
const struct base_option base_memory_options[] = {MEMORY_OPTIONS(MEMORY_ROW){0}};
const struct base_option base_cache_options[] = {CACHE_OPTIONS(CACHE_ROW){0}};
const struct base_option base_rule_options[] = {RULE_OPTIONS(RULE_ROW){0}};
