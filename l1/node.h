/* How an entry lies in memory. A small one is a single node in the arena:
 *
 *     | header, 28 bytes | key | data |       or      | header | pad | extra words | key | data |
 *
 * A large one is a node that points to a body of its own. Readers may load any field but the
 * links. The links and the mark are written under the lock of the node's lane. */
#pragma once

#include <assert.h>
#include <string.h>

#include "base/lock.h"
#include "base/util.h"
#include "l1/arena.h"
#include "l1/body.h"
#include "l1/l1.h"

enum {
    L1_MAX_NODE_SIZE = 1360, /* twelve to a page; it holds a value of 1 KiB */
    L1_SIZE_BITS = 11,
    L1_BOXED = UINT16_MAX, /* the shape of a node with a body */
    L1_SHORT_SIZE = 128,   /* of data */
    L1_MAX_HITS = 3,
    L1_KEY_LINES = 2, /* cache lines to prefetch for a key, and for a whole node */
    L1_USUAL_LINES = 3
};

struct l1_node {
    _Atomic uint64_t expiry; /* expires_ms << 16 | lane << L1_SIZE_BITS | size of the data */
    _Atomic uint64_t birth;  /* born_ms << 16 | the policy's mark */
    l1_ref prev, next;       /* in a queue; prev is zero once the node has been removed */
    uint16_t shape;          /* extra_count << 8 | key_size */
    _Atomic uint8_t stamp;
    _Atomic uint8_t hits; /* that the policy has not yet seen */
    char plain[4];        /* where the key starts if there are no extra words */
    _Atomic uint64_t words[];
};

#define L1_HEADER_SIZE offsetof(struct l1_node, plain)
static_assert(L1_HEADER_SIZE == 28, "most of an entry's overhead");

/* A node with a body. */
struct l1_box {
    char header[sizeof(struct l1_node)];
    struct l1_body *body;
};

static inline struct l1_node *l1_node(l1_ref ref)
{
    return l1_address(ref);
}

static inline struct l1_body *l1_node_body(const struct l1_node *node)
{
    return node->shape == L1_BOXED ? ((const struct l1_box *)node)->body : NULL;
}

/* As much as nearly every body has. */
static inline void l1_prefetch_body(const struct l1_node *node)
{
    base_prefetch(l1_node_body(node), L1_MAX_NODE_SIZE / BASE_CACHE_LINE);
}

static inline uint64_t l1_expiry_ms(uint64_t expiry)
{
    return expiry >> 16;
}

static inline size_t l1_expiry_size(uint64_t expiry)
{
    return expiry % (1 << L1_SIZE_BITS);
}

static inline uint64_t l1_node_expires_ms(struct l1_node *node)
{
    return l1_expiry_ms(base_peek(&node->expiry));
}

static inline uint64_t l1_node_born_ms(struct l1_node *node)
{
    return base_peek(&node->birth) >> 16;
}

/* Zero if it has a body. */
static inline size_t l1_node_data_size(struct l1_node *node)
{
    return l1_expiry_size(base_peek(&node->expiry));
}

static inline unsigned l1_node_lane(struct l1_node *node)
{
    return (uint16_t)base_peek(&node->expiry) >> L1_SIZE_BITS;
}

static inline uint16_t l1_node_mark(struct l1_node *node)
{
    return (uint16_t)base_peek(&node->birth);
}

static inline void l1_node_set_mark(struct l1_node *node, unsigned mark)
{
    base_poke(&node->birth, base_peek(&node->birth) >> 16 << 16 | (uint16_t)mark);
}

static inline tierce_key l1_node_key(const struct l1_node *node)
{
    if (node->shape <= UINT8_MAX)
        return (tierce_key){(const char *)node + L1_HEADER_SIZE, node->shape};
    const struct l1_body *body = l1_node_body(node);
    if (body)
        return (tierce_key){(const void *)(body->words + body->extra_count), body->key_size};
    return (tierce_key){(const void *)(node->words + (node->shape >> 8)), node->shape & UINT8_MAX};
}

static inline bool l1_node_has_key(const struct l1_node *node, const void *key, size_t key_size)
{
    tierce_key own = l1_node_key(node);
    return own.size == key_size && (!key_size || memcmp(own.data, key, key_size) == 0);
}

static inline void l1_node_read(struct l1_node *node, struct l1_item *item)
{
    struct l1_body *body = l1_node_body(node);
    tierce_key key = l1_node_key(node);
    *item = (struct l1_item){.key = key.data,
                             .key_size = key.size,
                             .data = (const char *)key.data + key.size,
                             .size = body ? body->size : l1_node_data_size(node),
                             .born_ms = l1_node_born_ms(node),
                             .expires_ms = l1_node_expires_ms(node),
                             .extra = body ? body->words : node->words,
                             .extra_count = body ? body->extra_count : node->shape >> 8U,
                             .stamp = base_peek(&node->stamp)};
}

static inline size_t l1_inline_size(size_t extra_count, size_t key_size, size_t size)
{
    return (extra_count ? sizeof(struct l1_node) : L1_HEADER_SIZE) +
           l1_contents_size(extra_count, key_size, size);
}

static inline bool l1_needs_body(const struct l1_item *item)
{
    return item->key_size > UINT8_MAX ||
           l1_inline_size(item->extra_count, item->key_size, item->size) > L1_MAX_NODE_SIZE;
}

/* The bytes that a node and its body take. */
struct l1_sizes {
    size_t slot, body;
};

/* Coarser for larger slots, so that there are fewer sizes with a page of their own. */
static inline size_t l1_slot_size(size_t size)
{
    size_t spare = size <= 256 ? 7 : 15;
    return (size + spare) & ~spare;
}

static inline struct l1_sizes l1_boxed_sizes(size_t extra_count, size_t key_size, size_t size)
{
    size_t malloc_overhead = 24;
    return (struct l1_sizes){sizeof(struct l1_box),
                             sizeof(struct l1_body) + malloc_overhead +
                                 l1_contents_size(extra_count, key_size, size)};
}

static inline struct l1_sizes l1_item_sizes(const struct l1_item *item)
{
    if (l1_needs_body(item))
        return l1_boxed_sizes(item->extra_count, item->key_size, item->size);
    return (struct l1_sizes){
        l1_slot_size(l1_inline_size(item->extra_count, item->key_size, item->size))};
}

static inline struct l1_sizes l1_node_sizes(struct l1_node *node)
{
    struct l1_body *body = l1_node_body(node);
    if (body)
        return l1_boxed_sizes(body->extra_count, body->key_size, body->size);
    size_t size = l1_node_data_size(node);
    return (struct l1_sizes){
        l1_slot_size(l1_inline_size(node->shape >> 8U, node->shape & UINT8_MAX, size))};
}

/* NULL for lack of memory. The caller is its one holder. */
struct l1_body *l1_body_new(const struct l1_item *item);

/* Fills a node that no reader can see yet. It takes over the caller's hold on `body`, if any. */
void l1_node_write(struct l1_node *node, const struct l1_item *item, struct l1_body *body,
                   unsigned lane);

void l1_node_set_expiry(struct l1_node *node, uint64_t expires_ms);
