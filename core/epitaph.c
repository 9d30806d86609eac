#include "core/epitaph.h"

#include <string.h>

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

void core_bury_item(const struct core_view *view, const struct l1_item *item, bool stands)
{
    if (view->l2) /* whose record will tell */
        return;
    uint64_t id = host_id(view->host, view->number, item->key, item->key_size);
    if (stands) {
        bury_expired(view, id, core_l1_expires_ms(item));
        return;
    }
    for (size_t i = CORE_EXTRA_TAGS; i < item->extra_count; i++)
        if (bury_tagged(view, id, item->extra[i], item->extra[CORE_EXTRA_POSITION]))
            return;
}

void core_bury_record(const struct core_view *view, uint64_t id, const struct l2_record *record,
                      bool stands)
{
    if (stands) {
        bury_expired(view, id, record->terms.expires_ms);
        return;
    }
    for (size_t at = 0, size; at < record->tags_size; at += size + 1) {
        size = strlen(record->tags + at);
        uint64_t tag = host_id(view->host, view->number, record->tags + at, size);
        if (bury_tagged(view, id, tag, record->terms.position))
            return;
    }
}
