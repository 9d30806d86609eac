/* Fetching memory ahead of gets and puts, so that their waits for it overlap. No locks. */
#include "l1/lane.h"

uint64_t l1_prepare_put(struct l1 *l1, const void *key, size_t key_size)
{
    uint64_t hash = l1_hash(&l1->index.hasher, key, key_size);
    l1_ghost_prefetch(&l1->ghosts, hash);
    struct l1_thread *self = l1_enter();
    if (self) {
        base_prefetch_to_write(l1_home(l1_index_table(&l1->index), hash), 1);
        l1_leave(self);
    }
    return hash;
}

static void prefetch_rest(struct l1_node *node, size_t lines_done)
{
    size_t lines = l1_node_sizes(node).slot / BASE_CACHE_LINE + 2;
    if (node->shape == L1_BOXED)
        l1_prefetch_body(node);
    else if (lines > lines_done)
        base_prefetch((char *)node + lines_done * BASE_CACHE_LINE, lines - lines_done);
}

void l1_prefetch(struct l1 *l1, const tierce_key *keys, size_t count)
{
    struct l1_thread *self = l1_enter();
    if (!self)
        return;
    struct l1_table *table = l1_index_table(&l1->index);
    uint64_t hashes[L1_PREFETCH_KEYS];
    for (size_t i = 0; i < count; i++) {
        bool valid = keys[i].data && keys[i].size <= TIERCE_MAX_KEY_SIZE;
        hashes[i] = valid ? l1_hash(&l1->index.hasher, keys[i].data, keys[i].size) : 0;
        base_prefetch(l1_home(table, hashes[i]), 1);
    }

    /* A copy waits for every line under its vectors, however short the value. Where sizes vary,
     * the wide one has more of them; the others do better to learn each size first. */
    bool all_short = !base_peek(&l1->size_hint);
    size_t lines = all_short ? 4 : base_peek(&l1_vectors) == L1_WIDE_VECTORS ? 6 : L1_KEY_LINES;
    struct l1_node *nodes[L1_PREFETCH_KEYS];
    for (size_t i = 0; i < count; i++) {
        l1_ref ref = l1_table_probe(table, hashes[i], NULL);
        nodes[i] = ref ? l1_node(ref) : NULL;
        if (ref)
            base_prefetch(nodes[i], lines);
    }
    for (size_t i = 0; i < count && !all_short; i++)
        if (nodes[i])
            prefetch_rest(nodes[i], lines);
    l1_leave(self);
}
