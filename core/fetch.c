#include "core/fetch.h"

#include <stdlib.h>

#include "base/status.h"
#include "core/key_list.h"
#include "core/request.h"
#include "core/walk.h"
#include "l1/l1.h"

enum {
    KEYS_PER_BATCH = 256,
    MAX_FAILURES = 8,           /* calls of the origin in a row; then it is taken to be down */
    ENTRY_OVERHEAD = 256,       /* more than L1 adds to an entry's key and value, but for tags */
    MAX_QUEUED_BYTES = 16 << 20 /* of a cache's prefetches */
};

struct batch {
    tierce_cache *cache;
    uint64_t born_since_ms;
    unsigned failures; /* in a row */
    size_t count;
    struct core_request requests[KEYS_PER_BATCH];
    tierce_value values[KEYS_PER_BATCH];
};

/* True if the key is in neither tier. */
static bool is_missing(struct core_request *request, tierce_cache *cache, tierce_key key,
                       uint64_t born_since_ms, tierce_value *value)
{
    if (core_begin_request(request, cache, key, NULL, value) != TIERCE_OK)
        return false;
    request->counted = false;
    request->warming = true;
    request->born_since_ms = born_since_ms;
    return !core_look(request, 0) && !request->view.seat->stand_in;
}

/* ---- A list of keys ---- */

static void load(struct batch *batch, bool batched)
{
    if (batched)
        core_load_many(batch->requests, batch->count);
    else
        core_load(batch->requests);
    bool failed = false;
    for (size_t i = 0; i < batch->count; i++) {
        tierce_status status = batch->requests[i].status;
        failed |= status != TIERCE_OK && status != TIERCE_NOT_FOUND;
    }
    batch->count = 0;
    batch->failures = failed ? batch->failures + 1 : 0;
}

static void fetch(struct batch *batch, tierce_key rest)
{
    tierce_cache *cache = batch->cache;
    const struct core_origin *origin = cache->origin;
    bool batched = origin && origin->load_many, warned = false;
    for (bool more = true; more && batch->failures < MAX_FAILURES;) {
        if (core_is_closing(cache->handle))
            return;
        tierce_key key;
        more = core_key_list_next(&rest, &key);
        if (more && is_missing(&batch->requests[batch->count], cache, key, batch->born_since_ms,
                               &batch->values[batch->count]))
            batch->count += origin != NULL;
        if (batch->count && (!more || !batched || batch->count == KEYS_PER_BATCH))
            load(batch, batched);
        if (batch->failures && !warned) {
            base_log(&cache->handle->log, TIERCE_LOG_WARNING, "warming is incomplete: %s",
                     tierce_last_error());
            warned = true;
        }
    }
}

void core_fetch(tierce_cache *cache, tierce_key key_list, uint64_t born_since_ms)
{
    struct batch *batch = key_list.size ? calloc(1, sizeof *batch) : NULL;
    if (!batch)
        return;
    batch->cache = cache;
    batch->born_since_ms = born_since_ms;
    fetch(batch, key_list);
    for (size_t i = 0; i < KEYS_PER_BATCH; i++)
        tierce_value_free(&batch->values[i]);
    free(batch);
}

/* ---- The best of L2 ---- */

/* Under memory pressure, the limits are not the configured ones. */
static bool has_room(const tierce_cache *cache, uint64_t bytes)
{
    const struct base_cache_config *config = &cache->config;
    struct l1_stats stats;
    l1_get_stats(cache->l1, &stats);
    return (!config->max_entries || stats.entries < config->max_entries) &&
           (!config->max_bytes || stats.bytes + bytes + ENTRY_OVERHEAD <= config->max_bytes) &&
           !cache->pressure;
}

static void promote(const struct core_view *view, const struct core_sighting *ranked, size_t count)
{
    tierce_cache *cache = view->cache;
    struct base_buffer head = {0};
    tierce_value value = {0};
    for (size_t i = 0; i < count && has_room(cache, 0) && !core_is_closing(cache->handle); i++) {
        struct l2_record record;
        struct core_request request;
        if (l2_get(view->l2, ranked[i].id, &record, &head, NULL) == TIERCE_OK &&
            has_room(cache, record.key_size + 4 * record.tags_size + record.size))
            is_missing(&request, cache, (tierce_key){record.key, record.key_size}, 0, &value);
    }
    tierce_value_free(&value);
    base_buffer_free(&head);
}

void core_fetch_best_of_l2(tierce_cache *cache)
{
    struct core_view view;
    struct base_buffer ranked = {0};
    if (core_see(cache, &view) == TIERCE_OK && has_room(cache, 0) &&
        core_rank_l2(&view, &ranked) == TIERCE_OK)
        promote(&view, (void *)ranked.data, ranked.size / sizeof(struct core_sighting));
    base_buffer_free(&ranked);
}

/* ---- Prefetching ---- */

struct prefetch {
    struct origin_job job;
    tierce_cache *cache;
    size_t size;
    char key_list[];
};

static void run_prefetch(struct origin_job *job)
{
    struct prefetch *prefetch = (struct prefetch *)job;
    core_fetch(prefetch->cache, (tierce_key){prefetch->key_list, prefetch->size}, 0);
    prefetch->cache->warming.queued_bytes -= sizeof *prefetch + prefetch->size;
}

static tierce_status queue(tierce_cache *cache, const struct base_buffer *list)
{
    _Atomic uint64_t *queued_bytes = &cache->warming.queued_bytes;
    size_t size = sizeof(struct prefetch) + list->size;
    struct prefetch *prefetch = NULL;
    tierce_status status;
    if (atomic_fetch_add(queued_bytes, size) + size > MAX_QUEUED_BYTES) {
        status = base_fail(TIERCE_TOO_LARGE,
                           "cache %s: at most %d MiB of keys can wait to be prefetched; ask for "
                           "fewer, or later",
                           cache->config.name, MAX_QUEUED_BYTES >> 20);
    } else if (list->failed || !(prefetch = malloc(size))) {
        status = base_no_memory();
    } else {
        *prefetch = (struct prefetch){{run_prefetch}, cache, list->size};
        memcpy(prefetch->key_list, list->data, list->size);
        status = origin_pool_submit(&cache->handle->warmers, &prefetch->job);
    }
    if (status != TIERCE_OK)
        *queued_bytes -= size;
    return status;
}

tierce_status tierce_prefetch(tierce_cache *cache, const tierce_key *keys, size_t count)
{
    if (!cache || (count && !keys))
        return base_fail(TIERCE_INVALID, "the %s is NULL", cache ? "list of keys" : "cache");
    struct base_buffer list = {0};
    tierce_status status = TIERCE_OK;
    for (size_t i = 0; i < count && status == TIERCE_OK && list.size <= MAX_QUEUED_BYTES; i++)
        if ((status = core_check_key(keys[i].data, keys[i].size)) == TIERCE_OK)
            core_key_list_add(&list, keys[i]);
    if (status == TIERCE_OK && count)
        status = queue(cache, &list);
    base_buffer_free(&list);
    return status;
}
