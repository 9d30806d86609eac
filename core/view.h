/* One call's view of a cache, and the one rule: a value is stored or returned only if no change
 * since its position covers it. */
#pragma once

#include "core/seat.h"
#include "host/journal.h"

struct core_view {
    tierce_cache *cache;
    struct core_seat *seat;
    struct host *host;
    struct host_cache *shared;
    struct l2 *l2; /* NULL unless the cache keeps its values there */
    unsigned number;
    uint64_t now_ms;
    uint64_t synced_ms; /* BASE_NEVER unless the lease governs the cache */
};

/* Brings L1 up to date with every change that has returned. Not with any lock or gate held. */
tierce_status core_see(tierce_cache *cache, struct core_view *view);

/* The same, for a call that has read the clock since it began. */
tierce_status core_see_at(tierce_cache *cache, uint64_t now_ms, struct core_view *view);

/* The same, from a seat that a change can use. */
tierce_status core_see_for_change(tierce_cache *cache, struct core_view *view);

/* Brings L1 up to the journal's head, changes still in their makers' hands included. False if the
 * seat is retired. */
bool core_follow(const struct core_view *view);

/* Only the part of that which all caches share. */
void core_follow_journal(struct core_seat *seat);

/* Waits, for a bounded time, for a new seat's first sync. */
void core_catch_up(struct core_seat *seat);

bool core_lease_governs(const struct core_view *view);

/* When the lease stops vouching for a value whose load began at `born_ms`. */
uint64_t core_lease_end_ms(const struct core_view *view, uint64_t born_ms);

/* For a load or lookup that is about to begin. */
static inline struct base_ticket core_ticket(const struct core_view *view)
{
    return (struct base_ticket){host_head(view->host), view->shared->generation, view->now_ms};
}

/* A mark past the head is of a change that has not returned and, if its maker died, never will. */
static inline bool core_no_tag_changed(const struct core_view *view, uint64_t position)
{
    return view->shared->last_tag_mark <= position || host_head(view->host) == position;
}

/* Returns their number. */
size_t core_tag_ids(const struct core_view *view, const struct l2_record *record,
                    uint64_t ids[TIERCE_MAX_TAGS]);

bool core_is_same_generation(const struct core_view *view, uint64_t generation);
bool core_tags_stand(const struct core_view *view, const struct l2_record *record);

/* Whether a record that was made or read at its position may be stored now. A put that holds off
 * all other puts passes `despite_puts`, so as not to be overtaken by its own record. */
bool core_is_current(const struct core_view *view, uint64_t id, const struct l2_record *record,
                     bool despite_puts);

/* Whether nothing has changed since the ticket that could cover the key, whatever its tags. */
bool core_ticket_stands(const struct core_view *view, uint64_t id,
                        const struct base_ticket *ticket);
