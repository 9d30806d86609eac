/* The memory of a large entry, outside the arena. No locks. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* | header | extra words | key | data | NUL | */
struct l1_body {
    _Atomic(struct l1_node *) node;
    _Atomic uint32_t holders; /* nodes and borrowers */
    uint32_t size;
    uint16_t key_size, extra_count;
    uint8_t account; /* of the thread that allocated it */
    _Atomic uint64_t words[];
};

static inline size_t l1_contents_size(size_t extra_count, size_t key_size, size_t size)
{
    return extra_count * sizeof(uint64_t) + key_size + size;
}

/* With one holder, and the contents unwritten. NULL for lack of memory. */
struct l1_body *l1_body_alloc(size_t extra_count, size_t key_size, size_t size);
void l1_body_release(struct l1_body *body);

/* Returns the memory of freed bodies to the system, if there is enough to be worth the time.
 * `more_coming` keeps some for the next. */
void l1_bodies_trim(bool more_coming);
