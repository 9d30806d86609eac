/* Writing nodes and bodies. No locks. */
#include "l1/node.h"

/* Returns the end. */
static char *write_contents(void *start, const struct l1_item *item)
{
    _Atomic uint64_t *words = start;
    for (size_t i = 0; i < item->extra_count; i++)
        atomic_init(&words[i], base_peek(&item->extra[i]));
    char *end = (char *)start + item->extra_count * sizeof *words;
    if (item->key_size)
        memcpy(end, item->key, item->key_size);
    if (item->size)
        memcpy(end + item->key_size, item->data, item->size);
    return end + item->key_size + item->size;
}

struct l1_body *l1_body_new(const struct l1_item *item)
{
    struct l1_body *body = l1_body_alloc(item->extra_count, item->key_size, item->size);
    if (body)
        *write_contents((void *)body->words, item) = '\0';
    return body;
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
    base_poke(&node->expiry, expires_ms << 16 | (uint16_t)base_peek(&node->expiry));
}
