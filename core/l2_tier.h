/* L2 as the journal's follower: its records are judged when read, and deleted later in batches. */
#pragma once

#include "core/view.h"

/* The write gate. False, noted as a fault, if there is no L2 or it is blocked. */
bool core_l2_lock(struct core_seat *seat);
bool core_l2_commit(struct core_seat *seat);

/* Counts and logs tierce_last_error, once for each spell of trouble. */
void core_l2_fault(struct core_seat *seat);

/* Deletes what the journal's key records cover. */
void core_l2_settle(struct core_seat *seat);

/* To be read before the L2 snapshot that it is used to judge. */
static inline uint64_t core_l2_settled(const struct core_view *view)
{
    return view->host->control->settled;
}

bool core_l2_record_stands(const struct core_view *view, uint64_t id,
                           const struct l2_record *record, uint64_t settled);

/* Pushes back the idle deadline of the record that was born at `born_ms`. */
void core_l2_keep_alive(const struct core_view *view, uint64_t id, uint64_t born_ms,
                        uint64_t expires_ms);
