/* Counts with tierce_update. Eviction may restart a count, so each carries the version at which it
 * started: that pair only ever rises, and no two updates may produce the same one. */
#include <inttypes.h>
#include <string.h>

#include "tests/torture/actor.h"

static uint64_t count_in(const tierce_value *value)
{
    uint64_t count;
    if (value->size != sizeof count)
        world_fail("a counter has %zu bytes", value->size);
    memcpy(&count, value->data, sizeof count);
    return count;
}

static tierce_status add_one(void *arg, const tierce_value *current, tierce_reply *reply)
{
    (void)arg;
    uint64_t next = current ? count_in(current) + 1 : ++world->version << 32;
    return tierce_reply_value(reply, &next, sizeof next);
}

static _Noreturn void condemn(const char *what, uint64_t count, uint64_t floor)
{
    world_fail("on host %u %s: count %u since version %" PRIu64 ", after %u since %" PRIu64,
               own_host, what, (uint32_t)count, count >> 32, (uint32_t)floor, floor >> 32);
}

void actor_count(struct actor *actor)
{
    unsigned number = draw(COUNTERS);
    struct counter *counter = &world->hosts[own_host].counters[number];
    tierce_cache *cache = actor->handles->counts;
    tierce_value *value = actor->values;

    uint64_t floor = counter->floor;
    if (tierce_get(cache, &number, sizeof number, value) == TIERCE_OK && count_in(value) < floor)
        condemn("promise 1 is broken by a get of a counter", count_in(value), floor);

    tierce_status status = tierce_update(cache, &number, sizeof number, add_one, NULL, value);
    if (status == TIERCE_UNAVAILABLE || status == TIERCE_TIMEOUT)
        return;
    must(status);
    uint64_t count = count_in(value);
    if (count <= floor ||
        atomic_exchange(&counter->recent[count % BASE_COUNT(counter->recent)], count) == count)
        condemn("tierce_update lost an update", count, floor);
    base_raise(&counter->floor, count);
    tally(UPDATES, 1);
}
