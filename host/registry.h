/* The caches and rules that a host's processes have declared. A failure with TIERCE_UNAVAILABLE
 * means that only a new control file will help. */
#pragma once

#include "host/control.h"

/* Its number, or zero. Takes no lock. */
unsigned host_find_cache(const struct host *host, const char *name, size_t name_size);
tierce_status host_add_cache(struct host *host, const char *name, bool fleet, unsigned *number);

/* Voids all of a cache, without a lock, so it cannot fail. `cause` is text for people. */
void host_clear_cache(struct host *host, unsigned number, const char *cause);
void host_last_clear(const struct host *host, unsigned number, char cause[HOST_CAUSE_WORDS * 8]);

/* Keeps a rule from being retired. If it is new, it registers it and clears its cache, which may
 * have missed events. *slot starts as zero and spares the search next time. */
tierce_status host_hold_rule(struct host *host, const struct base_rule *rule, unsigned cache,
                             uint32_t *slot, bool *added);

/* Forgets the rules that no process has held for a day. */
void host_retire_rules(struct host *host);

/* A copy of every registered rule. Free it with free(). */
struct host_rules {
    uint64_t version;
    size_t count;
    struct host_rule rules[];
};

tierce_status host_copy_rules(struct host *host, struct host_rules **out);

bool host_registry_is_sound(const struct host *host);
