/* Around writing a call's result, as text, into the caller's value. */
#pragma once

#include "base/status.h"
#include "base/value.h"
#include "core/arguments.h"

static inline struct base_buffer core_begin_text(tierce_value *value)
{
    core_reset_value(value);
    return base_value_to_buffer(value);
}

/* After a failed allocation the value is left empty. */
static inline tierce_status core_end_text(tierce_value *value, const struct base_buffer *text)
{
    base_value_from_buffer(value, text);
    if (!text->failed)
        return TIERCE_OK;
    core_reset_value(value);
    return base_no_memory();
}
