/* Finds the invalidations that an application forgot to send.
 *
 * A sampled hit is loaded again in the background. If the origin differs, the copy becomes a
 * suspect, since its invalidation may be on its way. It is reported only if that very copy is still
 * being served once any invalidation has had time to arrive.
 *
 * A slot passes from a get to a pool thread to the keeper, and its state says whose it is. */
#pragma once

#include <stdatomic.h>

#include "base/buffer.h"
#include "tierce.h"

enum {
    CORE_AUDIT_SLOTS = 64,
    CORE_AUDIT_LOADS = 2,
    CORE_AUDIT_GRACE_MS = 5000 /* for an application to invalidate after changing its origin */
};

/* Starts as {0}. */
struct core_audits {
    _Atomic unsigned loading;
    struct core_audit {
        _Atomic unsigned state;
        tierce_cache *cache;
        struct base_buffer key;
        uint64_t born_ms, digest; /* of the copy */
        const char *finding;
        uint64_t due_ms;
    } slots[CORE_AUDIT_SLOTS]; /* by key, so that a hot one takes a single slot */
};

/* After a hit on a cache that is audited. */
struct core_request;
void core_consider_audit(const struct core_request *request);

/* For the keeper: passes judgment on the suspects whose time is up. */
void core_judge_audits(tierce *t);

void core_audits_free(struct core_audits *audits);
