/* Keys end to end in a buffer, each after its size in two bytes. Stored in files. */
#pragma once

#include <string.h>

#include "base/buffer.h"
#include "tierce.h"

_Static_assert(TIERCE_MAX_KEY_SIZE <= UINT16_MAX, "a key's size must fit its two bytes");

static inline bool core_key_list_add(struct base_buffer *list, tierce_key key)
{
    uint16_t size = (uint16_t)key.size;
    return base_buffer_append(list, &size, sizeof size) &&
           base_buffer_append(list, key.size ? key.data : "", key.size);
}

/* Takes the first key off *rest, which may hold any bytes. False if there is no whole key. */
static inline bool core_key_list_next(tierce_key *rest, tierce_key *key)
{
    uint16_t size;
    if (rest->size < sizeof size)
        return false;
    memcpy(&size, rest->data, sizeof size);
    if (size > TIERCE_MAX_KEY_SIZE || size > rest->size - sizeof size)
        return false;
    *key = (tierce_key){(const char *)rest->data + sizeof size, size};
    *rest = (tierce_key){(const char *)key->data + size, rest->size - sizeof size - size};
    return true;
}

/* The whole of a list, for core_key_list_next. */
static inline tierce_key core_key_list_all(const struct base_buffer *list)
{
    return (tierce_key){list->data, list->size};
}
