#include "core/epitaph.h"

#include "core/entry.h"
#include "host/epitaphs.h"
#include "host/journal.h"

static void bury_expired(const struct core_view *view, uint64_t id, uint64_t expires_ms)
{
    host_write_epitaph(view->host, id, (struct host_epitaph){host_head(view->host), expires_ms});
}

static bool bury_tagged(const struct core_view *view, uint64_t id, uint64_t tag, uint64_t position)
{
    uint64_t mark = host_own_mark(view->host, HOST_RECORD_TAG, tag);
    if (mark > position)
        host_write_epitaph(view->host, id, (struct host_epitaph){mark});
    return mark > position;
}

void core_bury_item(const struct core_view *view, const struct l1_item *item, bool expired)
{
    if (view->l2) /* whose record will tell */
        return;
    uint64_t id = host_id(view->host, view->number, item->key, item->key_size);
    if (expired) {
        bury_expired(view, id, core_l1_expires_ms(item));
        return;
    }
    for (size_t i = CORE_EXTRA_TAGS; i < item->extra_count; i++)
        if (bury_tagged(view, id, item->extra[i], core_l1_position(item)))
            return;
}

void core_bury_record(const struct core_view *view, uint64_t id, const struct l2_record *record,
                      bool expired)
{
    if (expired) {
        bury_expired(view, id, record->terms.expires_ms);
        return;
    }
    uint64_t tags[TIERCE_MAX_TAGS];
    for (size_t i = 0, count = core_tag_ids(view, record, tags); i < count; i++)
        if (bury_tagged(view, id, tags[i], record->terms.position))
            return;
}
