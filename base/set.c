/* Open addressing, at most half full. */
#include "base/set.h"

#include <stdlib.h>

#include "base/hash.h"

enum {
    FIRST_CAPACITY = 64
};

/* The hash's slot, or the empty one where it belongs. */
static uint64_t *slot_of(uint64_t *slots, size_t capacity, uint64_t hash)
{
    size_t at = (size_t)((__uint128_t)(hash * UINT64_C(0x9E3779B97F4A7C15)) * capacity >> 64);
    while (slots[at] && slots[at] != hash)
        at = (at + 1) & (capacity - 1);
    return &slots[at];
}

static bool grow(struct base_set *set)
{
    size_t capacity = set->capacity ? 2 * set->capacity : FIRST_CAPACITY;
    uint64_t *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < set->capacity; i++)
        if (set->slots[i])
            *slot_of(slots, capacity, set->slots[i]) = set->slots[i];
    free(set->slots);
    set->slots = slots;
    set->capacity = capacity;
    return true;
}

bool base_set_add(struct base_set *set, uint64_t hash)
{
    if (set->failed || (2 * set->count >= set->capacity && !grow(set))) {
        set->failed = true;
        return false;
    }
    uint64_t *slot = slot_of(set->slots, set->capacity, hash);
    if (*slot)
        return false;
    *slot = hash;
    set->count++;
    return true;
}

bool base_set_has(const struct base_set *set, uint64_t hash)
{
    return set->count && *slot_of(set->slots, set->capacity, hash);
}

bool base_set_add_bytes(struct base_set *set, const void *data, size_t size)
{
    if (!set->seed)
        set->seed = base_random();
    return base_set_add(set, base_hash(data, size, set->seed) | 1);
}

bool base_set_has_bytes(const struct base_set *set, const void *data, size_t size)
{
    return base_set_has(set, base_hash(data, size, set->seed) | 1);
}

void base_set_free(struct base_set *set)
{
    free(set->slots);
    *set = (struct base_set){0};
}
