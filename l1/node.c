/* Writing nodes and bodies. No locks. */
#include "l1/node.h"

#include <malloc.h>
#include <stdlib.h>

#include "base/util.h"

/* The bytes of all bodies in the process, now and at their most since the last trim. Those under
 * a unit are counted by lot, so that two threads seldom meet here. */
static _Atomic uint64_t body_units, most_body_units;

enum {
    BODY_UNIT = 64 << 10,
    TRIM_UNITS = 16
};

static uint64_t units_of(const struct l1_body *body)
{
    uint64_t lot = (uintptr_t)body * UINT64_C(0x9e3779b97f4a7c15) >> 48;
    return (l1_boxed_sizes(body->extra_count, body->key_size, body->size).body + lot) / BODY_UNIT;
}

/* Returns the end. */
static char *write_contents(void *start, const struct l1_item *item)
{
    _Atomic uint64_t *words = start;
    for (size_t i = 0; i < item->extra_count; i++)
        atomic_init(&words[i], l1_peek(&item->extra[i]));
    char *end = (char *)start + item->extra_count * sizeof *words;
    if (item->key_size)
        memcpy(end, item->key, item->key_size);
    if (item->size)
        memcpy(end + item->key_size, item->data, item->size);
    return end + item->key_size + item->size;
}

struct l1_body *l1_body_new(const struct l1_item *item)
{
    struct l1_body *body =
        malloc(sizeof *body + l1_contents_size(item->extra_count, item->key_size, item->size) + 1);
    if (!body)
        return NULL;
    atomic_init(&body->holders, 1);
    body->size = (uint32_t)item->size;
    body->key_size = (uint32_t)item->key_size;
    body->extra_count = (uint32_t)item->extra_count;
    *write_contents((void *)body->words, item) = '\0';

    uint64_t units = units_of(body);
    if (units)
        base_raise(&most_body_units, atomic_fetch_add(&body_units, units) + units);
    return body;
}

void l1_body_release(struct l1_body *body)
{
    if (!body || atomic_fetch_sub(&body->holders, 1) > 1)
        return;
    uint64_t units = units_of(body);
    if (units)
        body_units -= units;
    free(body);
}

void l1_bodies_trim(void)
{
    uint64_t units = body_units;
    if (most_body_units < units + units / 4 + TRIM_UNITS)
        return;
    most_body_units = units;
    malloc_trim(0);
}

void l1_node_write(struct l1_node *node, const struct l1_item *item, struct l1_body *body,
                   unsigned lane)
{
    atomic_init(&node->expiry,
                item->expires_ms << 16 | lane << L1_SIZE_BITS | (body ? 0 : item->size));
    atomic_init(&node->birth, item->born_ms << 16);
    atomic_init(&node->stamp, item->stamp);
    atomic_init(&node->hits, 0);
    if (body) {
        node->shape = L1_BOXED;
        ((struct l1_box *)node)->body = body;
        atomic_store_explicit(&body->node, node, memory_order_release);
    } else {
        node->shape = (uint16_t)(item->extra_count << 8 | item->key_size);
        write_contents((char *)node + (item->extra_count ? sizeof *node : L1_HEADER_SIZE), item);
    }
}

void l1_node_set_expiry(struct l1_node *node, uint64_t expires_ms)
{
    l1_poke(&node->expiry, expires_ms << 16 | (uint16_t)l1_peek(&node->expiry));
}
