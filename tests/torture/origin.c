#include "tests/torture/origin.h"

#include <string.h>
#include <unistd.h>

static size_t draw_size(void)
{
    unsigned room = LARGEST_VALUE - sizeof(struct stamp);
    return sizeof(struct stamp) + draw(one_in(256) ? room : one_in(16) ? 5000 : 120);
}

size_t origin_make_value(unsigned cache, unsigned key, uint64_t put_version, char *data)
{
    struct stamp stamp = {.version = (uint32_t)(put_version ? put_version : world->version),
                          .size = (uint32_t)draw_size(),
                          .made_ms = world_ms(),
                          .pid = getpid(),
                          .host = (uint8_t)own_host,
                          .cache = (uint8_t)cache,
                          .key = (uint8_t)key,
                          .put = put_version != 0};
    memset(data, (uint8_t)stamp.version, stamp.size);
    memcpy(data, &stamp, sizeof stamp);
    return stamp.size;
}

bool origin_read_stamp(unsigned cache, unsigned key, const char *data, size_t size,
                       struct stamp *stamp)
{
    if (size < sizeof *stamp)
        return false;
    memcpy(stamp, data, sizeof *stamp);
    const char *filler = data + sizeof *stamp;
    size_t filler_size = size - sizeof *stamp;
    return stamp->size == size && stamp->host == own_host && stamp->cache == cache &&
           stamp->key == key &&
           (!filler_size || ((uint8_t)*filler == (uint8_t)stamp->version &&
                             memcmp(filler, filler + 1, filler_size - 1) == 0));
}

void origin_dawdle(unsigned cache, unsigned key)
{
    if (world->calm || !one_in(16))
        return;
    world->hosts[own_host].spotlight = cache * KEYS + key;
    usleep(one_in(400) ? draw(2000 * STALENESS_MS) : draw(10000));
}

unsigned origin_key_number(tierce_key key)
{
    for (unsigned number = 0; number < KEYS; number++)
        if (subject_names[number].size == key.size &&
            memcmp(subject_names[number].data, key.data, key.size) == 0)
            return number;
    world_fail("the library made up the key \"%.*s\"", (int)key.size, (const char *)key.data);
}

static tierce_status answer(unsigned cache, unsigned key, tierce_reply *reply)
{
    tally(LOADS, 1);
    if (tag_of(key) != EVERYTHING)
        tierce_reply_tag(reply, subject_names[tag_of(key)].data);
    if (!world->calm && one_in(32)) {
        base_raise(&world->absent[own_host][cache][key], world->version);
        return TIERCE_NOT_FOUND;
    }
    char data[LARGEST_VALUE];
    return tierce_reply_value(reply, data, origin_make_value(cache, key, 0, data));
}

static unsigned cache_number(const struct cache_plan *plan)
{
    return (unsigned)(plan - cache_plans);
}

static bool fails(void)
{
    return !world->calm && one_in(24);
}

tierce_status origin_load(void *arg, const void *key, size_t key_size, tierce_reply *reply)
{
    unsigned number = origin_key_number((tierce_key){key, key_size});
    tierce_status status = answer(cache_number(arg), number, reply);
    origin_dawdle(cache_number(arg), number);
    return fails() ? tierce_reply_error(reply, "it was drawn to fail") : status;
}

tierce_status origin_load_many(void *arg, const tierce_key *keys, tierce_reply *const *replies,
                               size_t count)
{
    for (size_t i = 0; i < count; i++)
        answer(cache_number(arg), origin_key_number(keys[i]), replies[i]);
    origin_dawdle(cache_number(arg), origin_key_number(keys[0]));
    return fails() ? TIERCE_ORIGIN_FAILED : TIERCE_OK;
}
