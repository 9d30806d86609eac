/* What a load or put must show before its result is stored. */
#pragma once

#include <stdint.h>

/* When a load or put began, by the journal, by its cache's count of clears, and by the clock. */
struct base_ticket {
    uint64_t position, generation, began_ms;
};
