#include "core/audit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "core/inspect.h"
#include "core/request.h"
#include "host/journal.h"

enum {
    FREE,
    LOADING,
    SUSPECT
};

enum {
    LOGGED_KEY_SIZE = 100
};

struct job {
    struct origin_job job;
    struct core_audit *audit;
};

/* False unless a get would now be answered with a copy that came from the origin. */
static bool find_copy(const struct core_view *view, const struct core_audit *audit,
                      struct core_copy *copy)
{
    tierce_status status =
        core_inspect(view, (tierce_key){audit->key.data, audit->key.size}, true, copy);
    base_buffer_free(&copy->text);
    return status == TIERCE_OK && copy->fresh && !(copy->terms.flags & L2_PUT);
}

/* ---- Comparing ---- */

/* How the origin's answer differs from the copy, or NULL. */
static const char *difference(const struct core_copy *copy, const tierce_value *loaded)
{
    if (copy->terms.flags & L2_ABSENT)
        return loaded ? "is cached as not found, but the origin has it" : NULL;
    if (!loaded)
        return "is gone from the origin";
    return core_digest(loaded->data, loaded->size) != copy->digest ? "differs from the origin"
                                                                   : NULL;
}

/* True if it got as far as a comparison, whose outcome is then audit->finding. */
static bool compare(struct core_audit *audit)
{
    struct core_view view;
    struct core_copy copy = {0};
    if (core_see(audit->cache, &view) != TIERCE_OK || !find_copy(&view, audit, &copy))
        return false;
    tierce_value value = {0};
    tierce_status status =
        core_ask_origin(&view, (tierce_key){audit->key.data, audit->key.size}, &value);
    audit->finding = difference(&copy, status == TIERCE_OK ? &value : NULL);
    tierce_value_free(&value);
    audit->born_ms = copy.terms.born_ms;
    audit->digest = copy.digest;
    audit->due_ms = base_now_ms() + CORE_AUDIT_GRACE_MS;
    if (core_lease_governs(&view))
        audit->due_ms += audit->cache->handle->config.bus.max_staleness_ms;
    return status == TIERCE_OK || status == TIERCE_NOT_FOUND;
}

static void run(struct origin_job *job)
{
    struct core_audit *audit = ((struct job *)job)->audit;
    tierce_cache *cache = audit->cache;
    bool compared = compare(audit);
    audit->state = compared && audit->finding ? SUSPECT : FREE;
    cache->handle->audits.loading--;
    core_count(cache, audits, compared);
}

static bool start(const struct core_request *request, struct core_audit *audit)
{
    tierce_cache *cache = audit->cache = request->view.cache;
    base_buffer_reset(&audit->key);
    if (!base_buffer_append(&audit->key, request->key.data, request->key.size))
        return false;
    struct job *job = malloc(sizeof *job);
    if (!job)
        return false;
    *job = (struct job){{run}, audit};
    return origin_pool_submit(&cache->handle->pool, &job->job) == TIERCE_OK;
}

void core_consider_audit(const struct core_request *request)
{
    const struct core_view *view = &request->view;
    struct core_audits *audits = &view->cache->handle->audits;
    if (base_thread_random() % view->cache->config.audit_one_in ||
        audits->loading >= CORE_AUDIT_LOADS)
        return;
    uint64_t id = host_id(view->host, view->number, request->key.data, request->key.size);
    struct core_audit *audit = &audits->slots[(id >> 1) % CORE_AUDIT_SLOTS];
    unsigned state = FREE;
    if (!atomic_compare_exchange_strong(&audit->state, &state, LOADING))
        return;
    if (++audits->loading > CORE_AUDIT_LOADS || !start(request, audit)) {
        audits->loading--;
        audit->state = FREE;
    }
}

/* ---- Judging ---- */

static void report(const struct core_view *view, const struct core_audit *audit)
{
    tierce_cache *cache = audit->cache;
    struct base_buffer key = {0};
    base_append_quoted(&key, audit->key.data, base_min(audit->key.size, LOGGED_KEY_SIZE));
    base_log(&cache->handle->log, TIERCE_LOG_WARNING,
             "cache %s: audit: the key %s%s %s, and no invalidation has come; loaded %" PRIu64
             " s ago",
             cache->config.name, key.failed ? "(out of memory)" : key.data,
             audit->key.size > LOGGED_KEY_SIZE ? "..." : "", audit->finding,
             (view->now_ms - audit->born_ms) / 1000);
    base_buffer_free(&key);
    core_count(cache, audit_mismatches, 1);
}

/* A host that is behind the bus may not have seen the invalidation yet, so that puts it off. */
static void judge(struct core_audit *audit)
{
    struct core_view view;
    if (core_see(audit->cache, &view) != TIERCE_OK ||
        base_min(view.now_ms, view.synced_ms) < audit->due_ms)
        return;
    struct core_copy copy = {0};
    if (find_copy(&view, audit, &copy) && copy.terms.born_ms == audit->born_ms &&
        copy.digest == audit->digest)
        report(&view, audit);
    audit->state = FREE;
}

void core_judge_audits(tierce *t)
{
    for (int i = 0; i < CORE_AUDIT_SLOTS; i++)
        if (t->audits.slots[i].state == SUSPECT)
            judge(&t->audits.slots[i]);
}

void core_audits_free(struct core_audits *audits)
{
    for (int i = 0; i < CORE_AUDIT_SLOTS; i++)
        base_buffer_free(&audits->slots[i].key);
}
