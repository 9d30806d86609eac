#include "core/rules.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/event.h"
#include "base/status.h"
#include "core/arguments.h"
#include "host/registry.h"
#include "origin/reply.h"

enum {
    WARNING_INTERVAL_MS = 10000,
    RECORDS_PER_PACE = 16
};

struct core_rulebook {
    struct host_rules *rules;
    bool complete;
    struct core_rulebook *older;
    _Atomic uint64_t quiet_until_ms[]; /* for each rule */
};

struct tierce_evictions {
    struct core_seat *seat;
    const struct host_rule *rule;
    const struct core_source *source;
    unsigned count;
};

static const tierce_key_function *function_named(const tierce *t, const char *name)
{
    for (size_t i = 0; i < t->options.function_count; i++)
        if (strcmp(t->options.functions[i].name, name) == 0)
            return &t->options.functions[i];
    return NULL;
}

void core_rulebook_free(struct core_rulebook *book)
{
    for (struct core_rulebook *older; book; book = older) {
        older = book->older;
        free(book->rules);
        free(book);
    }
}

struct core_rulebook *core_rulebook(struct core_seat *seat)
{
    struct core_rulebook *known = seat->rulebook;
    if (known && known->rules->version == seat->host.control->rules_version)
        return known;

    struct host_rules *rules;
    tierce_status status = host_copy_rules(&seat->host, &rules);
    if (status == TIERCE_UNAVAILABLE)
        core_retire(seat);
    if (status != TIERCE_OK)
        return NULL;
    struct core_rulebook *book =
        calloc(1, sizeof *book + rules->count * sizeof book->quiet_until_ms[0]);
    if (!book) {
        free(rules);
        return NULL;
    }
    book->rules = rules;
    book->complete = true;
    for (const struct host_rule *rule = rules->rules; rule < rules->rules + rules->count; rule++)
        book->complete &=
            rule->action != BASE_RULE_FUNCTION || function_named(seat->handle, rule->argument);
    do
        book->older = known;
    while (!atomic_compare_exchange_weak(&seat->rulebook, &known, book));
    return book;
}

bool core_rulebook_is_complete(const struct core_rulebook *book)
{
    return book && book->complete;
}

/* A key or tag over its limit cannot be in the cache, so there is nothing to evict. */
static tierce_status evict(tierce_evictions *evictions, enum host_record_kind kind, const void *key,
                           size_t size)
{
    tierce_status status =
        kind == HOST_RECORD_TAG ? origin_check_tag(key, size) : core_check_key(key, size);
    if (status != TIERCE_OK)
        return status == TIERCE_TOO_LARGE ? TIERCE_OK : status;
    core_record(evictions->seat, evictions->rule->cache, kind, (tierce_key){key, size},
                evictions->source);
    if (++evictions->count % RECORDS_PER_PACE == 0)
        core_pace(evictions->seat);
    return TIERCE_OK;
}

tierce_status tierce_evict_key(tierce_evictions *evictions, const void *key, size_t key_size)
{
    return evict(evictions, HOST_RECORD_KEY, key, key_size);
}

tierce_status tierce_evict_tag(tierce_evictions *evictions, const char *tag)
{
    return evict(evictions, HOST_RECORD_TAG, tag, tag ? strlen(tag) : 0);
}

static void emit(void *arg, const char *key, size_t size)
{
    tierce_evictions *evictions = arg;
    evict(evictions, evictions->rule->action == BASE_RULE_TAG ? HOST_RECORD_TAG : HOST_RECORD_KEY,
          key, size);
}

static tierce_status call_function(tierce_evictions *evictions, const char *json, size_t size,
                                   struct base_buffer *scratch)
{
    const tierce *t = evictions->seat->handle;
    const char *name = evictions->rule->argument;
    const tierce_key_function *function = function_named(t, name);
    if (!function)
        return base_fail(TIERCE_INVALID, "this process lacks the function %s", name);
    const struct core_source *source = evictions->source;
    base_buffer_reset(scratch);
    base_buffer_append(scratch, source->topic, source->topic_size);
    base_buffer_append(scratch, "", 1);
    if (!base_buffer_append(scratch, json, size))
        return base_no_memory();
    tierce_status status = function->call(t->options.arg, scratch->data,
                                          scratch->data + source->topic_size + 1, evictions);
    return status == TIERCE_OK ? status : base_fail(status, "the function %s failed", name);
}

void core_apply_event(struct core_seat *seat, struct core_rulebook *book,
                      const struct core_source *source, const char *json, size_t size,
                      struct base_buffer *scratch)
{
    struct host_control *control = seat->host.control;
    if (!book) {
        for (unsigned cache = 1; cache <= control->cache_count; cache++)
            if (control->caches[cache].ruled)
                core_clear(seat, cache, source);
        return;
    }
    for (size_t i = 0; i < book->rules->count; i++) {
        const struct host_rule *rule = &book->rules->rules[i];
        if (!base_topic_matches(rule->topic, source->topic, source->topic_size))
            continue;
        tierce_evictions evictions = {seat, rule, source};
        tierce_status status = TIERCE_OK;
        if (rule->action == BASE_RULE_FUNCTION)
            status = call_function(&evictions, json, size, scratch);
        else if (rule->action != BASE_RULE_CLEAR)
            status = base_template_expand(rule->argument, json, size, scratch, emit, &evictions);
        if (rule->action == BASE_RULE_CLEAR || status != TIERCE_OK)
            core_clear(seat, rule->cache, source);

        if (status != TIERCE_OK && base_real_ms() >= book->quiet_until_ms[i]) {
            book->quiet_until_ms[i] = base_real_ms() + WARNING_INTERVAL_MS;
            base_log(&seat->handle->log, TIERCE_LOG_WARNING,
                     "cache %s cleared on this host by the event %.*s: %s",
                     control->caches[rule->cache].name, (int)source->topic_size, source->topic,
                     tierce_last_error());
        }
    }
}
