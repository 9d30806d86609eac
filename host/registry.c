/* Additions take the registry's gate, and fill a slot before the store that shows it. */
#include "host/registry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/status.h"
#include "host/host.h"
#include "host/outbox.h"

enum {
    PATIENCE_MS = 1000,
    UNHELD_MS = 60 * 1000, /* a running process holds its caches and rules far more often */
    RULE_LIFE_MS = 24 * 60 * 60 * 1000
};

static tierce_status enter(struct host *host)
{
    if (base_gate_enter(&host->control->registry_gate, PATIENCE_MS) == BASE_GATE_BLOCKED)
        return base_fail(TIERCE_UNAVAILABLE,
                         "a stopped process holds the list of caches and rules");
    return TIERCE_OK;
}

/* ---- Caches ---- */

unsigned host_find_cache(const struct host *host, const char *name, size_t name_size)
{
    if (name_size > BASE_MAX_NAME_SIZE)
        return 0;
    for (unsigned number = host->control->cache_count; number > 0; number--) {
        const char *known = host->control->caches[number].name;
        if (known[name_size] == '\0' && memcmp(known, name, name_size) == 0)
            return number;
    }
    return 0;
}

static uint64_t checksum_of_name(const struct host_cache *cache)
{
    return base_hash(cache->name, sizeof cache->name, 0);
}

static tierce_status new_cache(struct host *host, const char *name, unsigned *number)
{
    struct host_control *control = host->control;
    if (control->cache_count == BASE_MAX_CACHES) {
        bool some_unused = false;
        for (unsigned other = 1; other <= BASE_MAX_CACHES; other++)
            some_unused |= control->caches[other].held_ms + UNHELD_MS < base_now_ms();
        return base_fail(some_unused ? TIERCE_UNAVAILABLE : TIERCE_TOO_LARGE,
                         "cache %s: a host holds at most %d caches", name, BASE_MAX_CACHES);
    }
    *number = control->cache_count + 1;
    struct host_cache *cache = &control->caches[*number];
    memset(cache, 0, sizeof *cache);
    snprintf(cache->name, sizeof cache->name, "%s", name);
    cache->name_checksum = checksum_of_name(cache);
    cache->generation = base_random() >> 1 | 1;
    cache->held_ms = base_now_ms();
    control->cache_count = *number;
    return TIERCE_OK;
}

tierce_status host_add_cache(struct host *host, const char *name, bool fleet, unsigned *number)
{
    *number = host_find_cache(host, name, strlen(name));
    if (*number && (!fleet || host->control->caches[*number].fleet))
        return TIERCE_OK;
    tierce_status status = enter(host);
    if (status != TIERCE_OK)
        return status;
    *number = host_find_cache(host, name, strlen(name));
    bool existed = *number != 0;
    if (!existed)
        status = new_cache(host, name, number);
    struct host_cache *cache = &host->control->caches[*number];
    if (status == TIERCE_OK && fleet && !atomic_exchange(&cache->fleet, true)) {
        if (existed)
            host_clear_cache(host, *number, "its scope became fleet");
        if (host->control->identity.owes_every_cache)
            host_owe_clear(host, *number);
    }
    base_gate_leave(&host->control->registry_gate);
    return status;
}

void host_clear_cache(struct host *host, unsigned number, const char *cause)
{
    struct host_cache *cache = &host->control->caches[number];
    cache->generation += HOST_GENERATION_STEP;
    host_pulse(host);

    uint64_t words[HOST_CAUSE_WORDS] = {0};
    memcpy(words, cause, strnlen(cause, sizeof words - 1));
    for (int i = 0; i < HOST_CAUSE_WORDS; i++)
        atomic_store_explicit(&cache->cleared_by[i], words[i], memory_order_relaxed);
    cache->cleared_at = host->control->head;
    cache->cleared_ms = base_now_ms();
}

void host_last_clear(const struct host *host, unsigned number, char cause[HOST_CAUSE_WORDS * 8])
{
    uint64_t words[HOST_CAUSE_WORDS];
    for (int i = 0; i < HOST_CAUSE_WORDS; i++)
        words[i] = host->control->caches[number].cleared_by[i];
    memcpy(cause, words, sizeof words);
    cause[sizeof words - 1] = '\0';
}

/* ---- Rules ----
 *
 * A slot's held_ms lists it for the relay. Its hash, which a process looks for, is set last: once
 * the relay must know the rule and its cache has been cleared. */

static bool renew(struct host_rule_slot *slot, uint64_t hash)
{
    uint64_t held_ms = slot->held_ms;
    while (held_ms && slot->hash == hash)
        if (atomic_compare_exchange_weak(&slot->held_ms, &held_ms, base_now_ms() | 1))
            return true;
    return false;
}

static bool renew_any(struct host_control *control, uint64_t hash, uint32_t *slot)
{
    if (*slot < control->rule_count && renew(&control->rules[*slot], hash))
        return true;
    for (uint32_t index = 0; index < control->rule_count; index++)
        if (renew(&control->rules[index], hash)) {
            *slot = index;
            return true;
        }
    return false;
}

static bool is_unheld(uint64_t held_ms, uint64_t for_ms)
{
    return held_ms && held_ms + for_ms < base_now_ms();
}

static void retire_unheld(struct host_control *control, uint64_t for_ms)
{
    bool ruled[BASE_MAX_CACHES + 1] = {false};
    for (uint32_t index = 0; index < control->rule_count; index++) {
        struct host_rule_slot *slot = &control->rules[index];
        uint64_t held_ms = slot->held_ms;
        if (is_unheld(held_ms, for_ms) &&
            atomic_compare_exchange_strong(&slot->held_ms, &held_ms, 0))
            control->rules_version++;
        else if (held_ms)
            ruled[slot->rule.cache] = true;
    }
    for (unsigned number = 1; number <= control->cache_count; number++)
        control->caches[number].ruled = ruled[number];
}

static uint32_t free_slot(const struct host_control *control)
{
    uint32_t index = 0;
    while (index < control->rule_count && control->rules[index].held_ms)
        index++;
    return index;
}

static tierce_status new_rule(struct host *host, const struct host_rule *rule, uint64_t hash,
                              uint32_t *index)
{
    struct host_control *control = host->control;
    if (free_slot(control) == BASE_MAX_RULES)
        retire_unheld(control, UNHELD_MS);
    uint32_t vacant = free_slot(control);
    if (vacant == BASE_MAX_RULES)
        return base_fail(TIERCE_TOO_LARGE, "rule for %s: a host holds at most %d rules",
                         rule->topic, BASE_MAX_RULES);
    *index = vacant;
    struct host_rule_slot *slot = &control->rules[vacant];
    slot->hash = 0;
    slot->rule = *rule;
    slot->held_ms = base_now_ms() | 1;
    if (vacant == control->rule_count)
        control->rule_count++;
    control->caches[rule->cache].ruled = true;
    control->rules_version++;
    host_clear_cache(host, rule->cache, "a new rule names it");
    slot->hash = hash;
    return TIERCE_OK;
}

tierce_status host_hold_rule(struct host *host, const struct base_rule *rule, unsigned cache,
                             uint32_t *slot, bool *added)
{
    struct host_rule stored = {.cache = cache, .action = rule->action};
    snprintf(stored.topic, sizeof stored.topic, "%s", rule->topic);
    snprintf(stored.argument, sizeof stored.argument, "%s", rule->argument);
    uint64_t hash = base_hash(&stored, sizeof stored, 0);
    *added = false;
    if (renew_any(host->control, hash, slot))
        return TIERCE_OK;

    tierce_status status = enter(host);
    if (status != TIERCE_OK)
        return status;
    if (!renew_any(host->control, hash, slot)) {
        status = new_rule(host, &stored, hash, slot);
        *added = status == TIERCE_OK;
    }
    base_gate_leave(&host->control->registry_gate);
    return status;
}

void host_retire_rules(struct host *host)
{
    struct host_control *control = host->control;
    bool due = false;
    for (uint32_t index = 0; index < control->rule_count; index++)
        due |= is_unheld(control->rules[index].held_ms, RULE_LIFE_MS);
    if (due && base_gate_enter(&control->registry_gate, 0) != BASE_GATE_BLOCKED) {
        retire_unheld(control, RULE_LIFE_MS);
        base_gate_leave(&control->registry_gate);
    }
}

tierce_status host_copy_rules(struct host *host, struct host_rules **out)
{
    struct host_control *control = host->control;
    tierce_status status = enter(host);
    if (status != TIERCE_OK)
        return status;
    struct host_rules *copy = calloc(1, sizeof *copy + control->rule_count * sizeof copy->rules[0]);
    if (copy) {
        copy->version = control->rules_version;
        for (uint32_t index = 0; index < control->rule_count; index++)
            if (control->rules[index].held_ms)
                copy->rules[copy->count++] = control->rules[index].rule;
    }
    base_gate_leave(&control->registry_gate);
    *out = copy;
    return copy ? TIERCE_OK : base_no_memory();
}

bool host_registry_is_sound(const struct host *host)
{
    const struct host_control *control = host->control;
    if (control->cache_count > BASE_MAX_CACHES || control->rule_count > BASE_MAX_RULES)
        return false;
    for (unsigned number = 1; number <= control->cache_count; number++) {
        const struct host_cache *cache = &control->caches[number];
        if (cache->name_checksum != checksum_of_name(cache) || !cache->generation ||
            cache->clears_paid > cache->clears_owed)
            return false;
    }
    for (uint32_t index = 0; index < control->rule_count; index++) {
        const struct host_rule_slot *slot = &control->rules[index];
        if (slot->held_ms && (slot->hash != base_hash(&slot->rule, sizeof slot->rule, 0) ||
                              !control->caches[slot->rule.cache].ruled))
            return false;
    }
    return true;
}
