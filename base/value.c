#include "base/value.h"

#include <string.h>

#include "base/status.h"

tierce_status base_value_set(tierce_value *value, const void *data, size_t size)
{
    if (size >= value->capacity) {
        struct base_buffer buffer = base_value_to_buffer(value);
        if (!base_buffer_extend(&buffer, size))
            return base_no_memory();
        base_value_from_buffer(value, &buffer);
    }
    if (size)
        memmove(value->data, data, size);
    value->data[size] = '\0';
    value->size = size;
    return TIERCE_OK;
}
