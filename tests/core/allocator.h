/* Makes the library's allocations fail, and counts what it holds. The linker sends its calls here;
 * meson.build lists them. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct allocator_fault {
    bool in_background;  /* on every thread but the caller's, instead of on that one alone */
    long allowed, count; /* so many allocations succeed, and then so many fail */
};

/* check allocates too, so mend before using it. */
void allocator_break(struct allocator_fault fault);
void allocator_mend(void);

/* Whether an allocation has failed since allocator_break. */
bool allocator_has_failed(void);

struct allocator_holdings {
    long blocks, mapped_pages, descriptors, threads;
};

struct allocator_holdings allocator_holdings(void);
