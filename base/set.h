/* A growable set of hashes. Starts as {0}. Zero cannot be a member. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct base_set {
    uint64_t *slots;
    size_t count, capacity;
    uint64_t seed;
    bool failed; /* An allocation failed. Sticky, so that a run of additions needs one check. */
};

/* True if it was not a member, and now is. */
bool base_set_add(struct base_set *set, uint64_t hash);
bool base_set_has(const struct base_set *set, uint64_t hash);

/* The same for a hash of the bytes, under a seed that is the set's own. */
bool base_set_add_bytes(struct base_set *set, const void *data, size_t size);
bool base_set_has_bytes(const struct base_set *set, const void *data, size_t size);

void base_set_free(struct base_set *set);
