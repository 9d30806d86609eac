/* A seat is this process's place in one life of a host: a control file, an L2, and where its own
 * caches are in them. When the files are retired, or after a fork, the process takes a new seat.
 * An old one stays readable until tierce_close, so a call may keep using the seat it began with;
 * what it does there is void, and it checks for that where it matters. */
#pragma once

#include "core/handle.h"
#include "host/host.h"
#include "l2/l2.h"

struct core_seat {
    tierce *handle;
    struct host host;
    _Atomic(struct l2 *) l2; /* NULL without one, or while it cannot be opened */

    /* Stands in for a directory that cannot be used: it caches nothing, and only relays changes.
     * If `cut_off`, other processes may be caching there, out of its reach. */
    bool stand_in;
    _Atomic bool cut_off;

    _Atomic uint64_t checked_until_ms; /* then the directory and the rules are looked at again */
    uint8_t numbers[BASE_MAX_CACHES];  /* the host's number for each of the handle's caches */
    _Atomic(tierce_cache *) caches[BASE_MAX_CACHES + 1]; /* and back */
    uint32_t rule_slots[BASE_MAX_RULES];
    _Atomic(struct core_rulebook *) rulebook;

    /* Gets wait until the host has caught up with the bus, or cannot. */
    _Atomic bool catching_up;
    uint64_t taken_ms, syncs_when_taken, synced_ms_wanted;

    _Atomic uint64_t followed; /* the journal position that L1 reflects; moves under follow_lock */
    _Atomic uint64_t outbox_stalled_at, l2_warned_ms;
    _Atomic bool l2_faulty;

    struct core_seat *older;
    unsigned ticks_since_left; /* the keeper's */
};

/* The present seat, moving to a new one first if need be. Not with any lock or gate held. */
tierce_status core_seat(tierce *t, uint64_t now_ms, struct core_seat **seat);

/* The same, for a change, which must reach every process that may be caching. */
tierce_status core_seat_for_change(tierce *t, struct core_seat **seat);

/* The same, having looked at the directory now. */
tierce_status core_seat_checked(tierce *t, struct core_seat **seat);

/* Under tierce.lock. */
tierce_status core_take_first_seat(tierce *t);
tierce_status core_seat_add_cache(tierce *t, tierce_cache *cache);

/* Has the whole host move to new files, for the reason in tierce_last_error. */
void core_retire(struct core_seat *seat);

static inline bool core_is_retired(const struct core_seat *seat)
{
    return seat->host.control->retired;
}

/* Whether core_seat would give this seat with no more ado. */
static inline bool core_seat_is_good(const struct core_seat *seat, uint64_t now_ms)
{
    return seat && now_ms < seat->checked_until_ms && !core_is_retired(seat);
}

/* Tries again to open an L2 that could not be. Only the keeper calls it. */
tierce_status core_seat_rejoin_l2(struct core_seat *seat);

/* Frees this seat and the older ones. */
void core_seat_free(struct core_seat *seat);
