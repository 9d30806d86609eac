/* The memory behind a tierce_value, which must not be on loan. */
#pragma once

#include "base/buffer.h"
#include "tierce.h"

/* Lets code that writes to a buffer write to a value: one call before it, the other after. */
static inline struct base_buffer base_value_to_buffer(const tierce_value *value)
{
    return (struct base_buffer){value->data, 0, value->capacity};
}

static inline void base_value_from_buffer(tierce_value *value, const struct base_buffer *buffer)
{
    value->data = buffer->data;
    value->size = buffer->size;
    value->capacity = buffer->capacity;
}

/* `data` may lie within the value. */
tierce_status base_value_set(tierce_value *value, const void *data, size_t size);
