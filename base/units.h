/* Durations and sizes as people write them: "250ms", "1h30m", "1.5GiB". */
#pragma once

#include "tierce.h"

enum base_quantity {
    BASE_DURATION, /* in milliseconds */
    BASE_SIZE      /* in bytes */
};

struct base_quantity_text {
    char text[32];
};

/* A fraction of a millisecond or of a byte is dropped. */
tierce_status base_quantity_parse(enum base_quantity kind, const char *text, uint64_t *value);

/* In the largest unit that keeps it exact. */
struct base_quantity_text base_quantity_format(enum base_quantity kind, uint64_t value);
