/* Going through a cache's records in L2, and deleting some of them. */
#pragma once

#include "base/set.h"
#include "core/view.h"

/* Starts as {0}, or with a cursor. Free `head` afterwards. */
struct core_walk {
    uint64_t cursor;      /* zero again at the end */
    tierce_status status; /* at the end: TIERCE_OK unless it was cut short */

    uint64_t id;
    struct l2_record record;
    bool stands; /* no change covers it */
    struct base_buffer head;
};

/* Steps to the next record, with its value in *value unless that is NULL. It holds nothing between
 * steps, so each may have a newer view. False at the end. */
bool core_walk(const struct core_view *view, struct core_walk *walk, struct base_buffer *value);

/* A record as it was seen. */
struct core_sighting {
    uint64_t id, position, born_ms, expires_ms;
    uint64_t rank; /* only from core_rank_l2 */
};

struct core_sighting core_sighting(const struct core_walk *walk);

/* Fills *ranked with a sighting of each record that stands, those that L2 values most first. */
tierce_status core_rank_l2(const struct core_view *view, struct base_buffer *ranked);

/* Deletes those that have not been replaced or renewed since, a few to each transaction, and adds
 * their ids to *deleted unless that is NULL. With no lock or gate held. */
tierce_status core_delete_from_l2(const struct core_view *view, const struct core_sighting *records,
                                  size_t count, struct base_set *deleted);
