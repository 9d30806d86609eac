#include "core/inspect.h"

#include <string.h>

#include "base/status.h"
#include "core/entry.h"
#include "core/l2_tier.h"
#include "host/journal.h"

uint64_t core_digest(const void *data, size_t size)
{
    return base_hash(size ? data : "", size, 0);
}

static bool is_in_time(const struct core_view *view, const struct l2_terms *terms)
{
    return view->now_ms < base_min(terms->expires_ms, core_lease_end_ms(view, terms->born_ms));
}

static void take_item(const struct core_view *view, const struct l1_item *item,
                      struct core_copy *copy)
{
    struct l2_terms *terms = &copy->terms;
    copy->tier = TIERCE_TIER_L1;
    copy->size = item->size;
    copy->stands = core_l1_tags_stand(view, item);
    terms->born_ms = item->born_ms;
    terms->expires_ms = core_l1_expires_ms(item);
    if (item->extra_count) {
        terms->position = core_l1_position(item);
        terms->flags = (uint32_t)item->extra[CORE_EXTRA_FLAGS];
        terms->idle_ttl_ms = item->extra[CORE_EXTRA_IDLE_TTL_MS];
    }
    for (size_t i = CORE_EXTRA_TAGS; i < item->extra_count; i++)
        copy->tag_ids[copy->tag_count++] = item->extra[i];
    copy->fresh = copy->stands && is_in_time(view, terms);
}

static tierce_status inspect_l1(const struct core_view *view, tierce_key key, bool with_digest,
                                struct core_copy *copy)
{
    if (!l1_read_begin())
        return base_no_memory();
    struct l1_item item;
    if (l1_find(view->cache->l1, key.data, key.size, &item)) {
        take_item(view, &item, copy);
        copy->digest = with_digest ? core_digest(item.data, item.size) : 0;
    }
    l1_read_end();
    return TIERCE_OK;
}

static void take_record(const struct core_view *view, const struct l2_record *record, bool stands,
                        struct core_copy *copy)
{
    copy->tier = TIERCE_TIER_L2;
    copy->size = record->size;
    copy->stands = stands;
    copy->fresh = stands && is_in_time(view, &record->terms);
    copy->terms = record->terms;
    copy->digest = record->data ? core_digest(record->data, record->size) : core_digest("", 0);
    copy->tags = record->tags;
    copy->tag_count = core_tag_ids(view, record, copy->tag_ids);
}

static bool has_same_tags(const struct core_view *view, const struct l2_record *record,
                          const struct core_copy *copy)
{
    uint64_t ids[TIERCE_MAX_TAGS];
    size_t count = core_tag_ids(view, record, ids);
    return count == copy->tag_count && memcmp(ids, copy->tag_ids, count * sizeof *ids) == 0;
}

static tierce_status inspect_l2(const struct core_view *view, tierce_key key, bool with_digest,
                                struct core_copy *copy)
{
    uint64_t id = host_id(view->host, view->number, key.data, key.size);
    uint64_t settled = core_l2_settled(view);
    struct l2_record record;
    struct base_buffer value = {0};
    tierce_status status =
        l2_get(view->l2, id, &record, &copy->text, with_digest && !copy->fresh ? &value : NULL);
    if (status == TIERCE_OK && record.key_size == key.size &&
        memcmp(record.key, key.data, key.size) == 0) {
        bool stands = core_l2_record_stands(view, id, &record, settled);
        if (!copy->fresh && ((stands && is_in_time(view, &record.terms)) ||
                             record.terms.born_ms >= copy->terms.born_ms))
            take_record(view, &record, stands, copy);
        else if (has_same_tags(view, &record, copy))
            copy->tags = record.tags;
    }
    base_buffer_free(&value);
    return status == TIERCE_NO_MEMORY ? status : TIERCE_OK;
}

tierce_status core_inspect(const struct core_view *view, tierce_key key, bool with_digest,
                           struct core_copy *copy)
{
    tierce_status status = inspect_l1(view, key, with_digest, copy);
    if (status == TIERCE_OK && view->l2)
        status = inspect_l2(view, key, with_digest, copy);
    return status == TIERCE_OK && !copy->tier ? TIERCE_NOT_FOUND : status;
}
