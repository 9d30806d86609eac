/* The keys and values that callers pass. */
#pragma once

#include "base/status.h"
#include "l1/l1.h"

static inline tierce_status core_check_key(const void *key, size_t size)
{
    if (size > TIERCE_MAX_KEY_SIZE)
        return base_fail(TIERCE_TOO_LARGE, "a key of %zu bytes is over the limit of %d", size,
                         TIERCE_MAX_KEY_SIZE);
    return key || !size ? TIERCE_OK : base_fail(TIERCE_INVALID, "the key is NULL");
}

/* Ends any loan, and leaves the value empty. */
static inline void core_reset_value(tierce_value *value)
{
    if (value->loan) {
        l1_return(value->loan);
        value->loan = value->data = NULL;
    }
    if (value->data)
        value->data[0] = '\0';
    value->size = 0;
    value->stale = false;
    value->tier = TIERCE_TIER_NONE;
    value->age_ms = 0;
}
