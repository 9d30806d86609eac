#include "host/figures.h"

#include "base/hash.h"
#include "host/host.h"

enum {
    CACHE_BITS = 8,
    ROWS_TO_TRY = 64
};

void host_add_totals(struct host *host, unsigned cache, const uint64_t *counts,
                     _Atomic uint64_t *added, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        uint64_t more = base_raise(&added[i], counts[i]);
        if (more)
            host->control->caches[cache].totals[i] += more;
    }
}

/* Its owner, or zero, after freeing a row whose owner has gone. */
static uint64_t live_owner(struct host *host, struct host_gauge *row)
{
    uint64_t owner = row->owner;
    if (!owner || host_member_is_alive(host, (uint32_t)(owner >> CACHE_BITS)))
        return owner;
    atomic_compare_exchange_strong(&row->owner, &owner, 0);
    return 0;
}

static struct host_gauge *own_row(struct host *host, unsigned cache)
{
    uint64_t owner = (uint64_t)host->member << CACHE_BITS | cache;
    struct host_gauge *rows =
        &host->control->gauges[base_hash(&owner, sizeof owner, 0) % (HOST_GAUGES - ROWS_TO_TRY)];
    for (struct host_gauge *row = rows; row < rows + ROWS_TO_TRY; row++)
        if (row->owner == owner)
            return row;
    for (struct host_gauge *row = rows; row < rows + ROWS_TO_TRY; row++) {
        uint64_t found = live_owner(host, row);
        if ((!found && atomic_compare_exchange_strong(&row->owner, &found, owner)) ||
            found == owner)
            return row;
    }
    return NULL;
}

void host_set_gauges(struct host *host, unsigned cache, uint64_t entries, uint64_t bytes,
                     unsigned pressure)
{
    struct host_gauge *row = own_row(host, cache);
    if (!row)
        return;
    row->entries = entries;
    row->bytes = bytes;
    row->pressure = pressure;
}

void host_sum_gauges(struct host *host, struct host_gauges sums[BASE_MAX_CACHES + 1])
{
    struct host_gauge *rows = host->control->gauges;
    for (struct host_gauge *row = rows; row < rows + HOST_GAUGES; row++) {
        uint64_t owner = live_owner(host, row);
        if (!owner)
            continue;
        struct host_gauges *sum = &sums[(uint8_t)owner];
        sum->processes++;
        sum->entries += row->entries;
        sum->bytes += row->bytes;
        sum->pressure = base_max(sum->pressure, row->pressure);
    }
}
