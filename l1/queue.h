/* A queue of nodes: a ring through their links. Under the lock of their lane. */
#pragma once

#include "l1/node.h"

struct l1_queue {
    l1_ref front; /* the oldest; the one before it is the newest */
    uint32_t count;
};

static inline void l1_link(l1_ref prev, l1_ref ref, l1_ref next)
{
    struct l1_node *node = l1_node(ref);
    node->prev = prev;
    node->next = next;
    l1_node(prev)->next = l1_node(next)->prev = ref;
}

static inline void l1_queue_push(struct l1_queue *queue, l1_ref ref)
{
    if (queue->count++)
        l1_link(l1_node(queue->front)->prev, ref, queue->front);
    else
        l1_link(ref, queue->front = ref, ref);
}

static inline void l1_queue_remove(struct l1_queue *queue, l1_ref ref)
{
    struct l1_node *node = l1_node(ref);
    l1_ref prev = node->prev, next = node->next;
    l1_node(prev)->next = next;
    l1_node(next)->prev = prev;
    if (queue->front == ref)
        queue->front = next;
    if (!--queue->count)
        queue->front = 0;
}

static inline void l1_queue_move(struct l1_queue *from, struct l1_queue *to, l1_ref ref)
{
    l1_queue_remove(from, ref);
    l1_queue_push(to, ref);
}
