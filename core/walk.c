#include "core/walk.h"

#include <stdlib.h>

#include "base/status.h"
#include "core/l2_tier.h"

enum {
    DELETES_PER_TRANSACTION = 128
};

bool core_walk(const struct core_view *view, struct core_walk *walk, struct base_buffer *value)
{
    uint64_t first = (uint64_t)view->number << L2_CACHE_SHIFT, settled = core_l2_settled(view);
    walk->id = first + walk->cursor % (UINT64_C(1) << L2_CACHE_SHIFT);
    tierce_status status = view->l2
                               ? l2_next(view->l2, &walk->id, &walk->record, &walk->head, value)
                               : TIERCE_NOT_FOUND;
    walk->status = status == TIERCE_NOT_FOUND ? TIERCE_OK : status;
    if (status != TIERCE_OK || walk->id >> L2_CACHE_SHIFT != view->number) {
        walk->cursor = 0;
        return false;
    }
    walk->cursor = walk->id - first + 1;
    walk->stands = core_l2_record_stands(view, walk->id, &walk->record, settled);
    return true;
}

struct core_sighting core_sighting(const struct core_walk *walk)
{
    const struct l2_terms *terms = &walk->record.terms;
    return (struct core_sighting){walk->id, terms->position, terms->born_ms, terms->expires_ms};
}

static int by_rank(const void *left, const void *right)
{
    const struct core_sighting *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank > b->rank ? -1 : 1;
    return (a->position < b->position) - (a->position > b->position);
}

tierce_status core_rank_l2(const struct core_view *view, struct base_buffer *ranked)
{
    struct core_walk walk = {0};
    while (!ranked->failed && !core_is_closing(view->cache->handle) &&
           core_walk(view, &walk, NULL)) {
        if (!walk.stands)
            continue;
        struct core_sighting record = core_sighting(&walk);
        record.rank = l2_rank(view->l2, walk.id, &walk.record.terms);
        base_buffer_append(ranked, &record, sizeof record);
    }
    base_buffer_free(&walk.head);
    if (ranked->failed)
        return base_no_memory();
    if (ranked->size)
        qsort(ranked->data, ranked->size / sizeof(struct core_sighting),
              sizeof(struct core_sighting), by_rank);
    return walk.status;
}

/* Under L2's gate. */
static bool delete_if_same(struct l2 *l2, const struct core_sighting *record)
{
    struct l2_terms terms;
    return l2_get_terms(l2, record->id, &terms) == TIERCE_OK &&
           terms.position == record->position && terms.born_ms == record->born_ms &&
           terms.expires_ms <= record->expires_ms &&
           l2_delete(l2, record->id, terms.position + 1) == TIERCE_OK;
}

tierce_status core_delete_from_l2(const struct core_view *view, const struct core_sighting *records,
                                  size_t count, struct base_set *deleted)
{
    for (size_t at = 0; at < count;) {
        if (!core_l2_lock(view->seat))
            return TIERCE_UNAVAILABLE;
        for (size_t end = base_min(count, at + DELETES_PER_TRANSACTION); at < end; at++)
            if (delete_if_same(view->l2, &records[at]) && deleted)
                base_set_add(deleted, records[at].id);
        bool committed = core_l2_commit(view->seat);
        l2_unlock(view->l2);
        if (!committed)
            return TIERCE_UNAVAILABLE;
    }
    return TIERCE_OK;
}
