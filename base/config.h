/* The configuration document, parsed and checked. Zero means "none" for a duration or a limit. */
#pragma once

#include "tierce.h"

enum {
    BASE_MAX_CACHES = 255, /* on one host */
    BASE_MAX_RULES = 512,  /* on one host */
    BASE_MAX_NAME_SIZE = 127,
    BASE_MAX_TOPIC_SIZE = 255,
    BASE_MAX_TEMPLATE_SIZE = 511,
    BASE_MAX_LOADS = 256
};

enum base_policy {
    BASE_POLICY_ADAPTIVE,
    BASE_POLICY_LRU,
    BASE_POLICY_LFU,
    BASE_POLICY_FIFO,
    BASE_POLICY_RANDOM,
    BASE_POLICY_ARC
};

enum base_l2_policy {
    BASE_L2_RECENCY,
    BASE_L2_FIFO
};
enum base_scope {
    BASE_SCOPE_HOST,
    BASE_SCOPE_FLEET
};
enum base_priority {
    BASE_PRIORITY_LOW,
    BASE_PRIORITY_NORMAL,
    BASE_PRIORITY_HIGH
};

struct base_strings {
    char **items;
    size_t count;
};

struct base_cache_config {
    char *name;
    uint64_t max_entries, max_bytes; /* of L1 */
    enum base_policy policy;
    enum base_scope scope;
    enum base_priority priority;
    bool l2; /* false where there is no L2 */
    enum base_l2_policy l2_policy;

    uint64_t ttl_ms, idle_ttl_ms, l1_ttl_ms, not_found_ttl_ms;
    uint64_t jitter_ms; /* a TTL is shortened by a random time up to this */
    uint64_t sweep_interval_ms;

    uint64_t load_timeout_ms, max_loads;
    bool early_refresh;        /* probabilistic, weighted by how long the last load took */
    uint64_t refresh_after_ms; /* a hit on an older entry reloads it in the background */
    uint64_t stale_while_revalidate_ms, stale_if_error_ms;
    uint64_t audit_one_in; /* hits per audited hit */

    struct base_strings warm_keys;
    bool warm_from_l2, warm_in_background;
    uint64_t warm_hottest, warm_interval_ms;
};

enum base_rule_action {
    BASE_RULE_KEY,
    BASE_RULE_TAG,
    BASE_RULE_CLEAR,
    BASE_RULE_FUNCTION
};

/* As a rule spells them. */
extern const char *const base_rule_action_names[];

struct base_rule {
    char *topic, *cache;
    enum base_rule_action action;
    char *argument; /* the template or the function's name; "" for a clear */
};

struct base_l2_config {
    char *path; /* NULL without an L2 */
    uint64_t max_bytes;
};

struct base_bus_config {
    char *broker;    /* NULL without a bus */
    char *host_name; /* NULL for the machine's */
    uint64_t max_staleness_ms, timeout_ms;
    char *broker_key_file, *key_file; /* CURVE; both or neither */
};

struct base_memory_config {
    bool watch;
    uint64_t high_percent, critical_percent, hysteresis_percent;
};

struct base_config {
    struct base_l2_config l2;
    struct base_bus_config bus;
    struct base_memory_config memory;
    struct base_cache_config *caches;
    size_t cache_count;
    struct base_rule *rules;
    size_t rule_count;
};

/* Errors read "SOURCE: path.of.field: reason". On failure there is nothing to free. */
tierce_status base_config_parse(const char *source, const char *json, struct base_config *config);
tierce_status base_config_read(const char *path, struct base_config *config);
void base_config_free(struct base_config *config);

/* One more cache for a document that is already parsed. */
tierce_status base_config_parse_cache(const struct base_config *config, const char *name,
                                      const char *json, struct base_cache_config *cache);
void base_config_free_cache(struct base_cache_config *cache);
