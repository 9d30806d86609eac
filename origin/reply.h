/* What an origin or an update function answers. */
#pragma once

#include "base/buffer.h"
#include "tierce.h"

/* Starts as {value}. */
struct tierce_reply {
    tierce_value *value; /* the data goes straight here */
    bool has_value;
    tierce_status failure; /* of a tierce_reply_ call */
    uint64_t ttl_ms, idle_ttl_ms;
    struct base_buffer tags; /* each with its NUL, end to end */
    size_t tag_count;
};

/* The result of a callback that returned `returned`, with the reason recorded if it failed. A
 * callback that `must_answer` and returns TIERCE_OK without a value has failed. */
tierce_status origin_reply_status(const tierce_reply *reply, tierce_status returned,
                                  bool must_answer);

/* Adds a put's options, as if a callback had replied with them. */
tierce_status origin_reply_options(tierce_reply *reply, const tierce_put_options *options);

tierce_status origin_check_value(const void *data, size_t size);
tierce_status origin_check_tag(const char *tag, size_t size);
