/* Finds a key's copy in the tiers, valid or not, without counting as a read: no hit, no promotion,
 * no use for a policy to note, and no deadline pushed back. */
#pragma once

#include "core/view.h"

/* Starts as {0}. */
struct core_copy {
    tierce_tier tier;
    bool stands; /* no change covers it */
    bool fresh;  /* a get would take it as it is */
    size_t size;
    uint64_t digest;       /* of the value, if asked for */
    struct l2_terms terms; /* as far as its tier keeps them */

    size_t tag_count;
    uint64_t tag_ids[TIERCE_MAX_TAGS];
    const char *tags;        /* each with its NUL, end to end; NULL if only L1 has the copy */
    struct base_buffer text; /* behind `tags`; the caller frees it */
};

/* The copy that a get would take, or else the newest, or else TIERCE_NOT_FOUND. */
tierce_status core_inspect(const struct core_view *view, tierce_key key, bool with_digest,
                           struct core_copy *copy);

uint64_t core_digest(const void *data, size_t size);
