/* The loads under way in this process, so that threads that miss on one key share one load.
 * Flights and waiters live on their threads' stacks. A key's lock guards them, and also orders a
 * put against the taking of a ticket. */
#pragma once

#include <string.h>

#include "base/lock.h"
#include "base/ticket.h"
#include "base/util.h"
#include "tierce.h"

enum {
    ORIGIN_STRIPES = 128,
    ORIGIN_CHAINS = 7
};

struct origin_flight {
    uint64_t id;
    tierce_key key;
    struct base_ticket ticket;
    unsigned thread;
    uint64_t deadline_ms; /* real time; zero until its first waiter sets it */
    struct origin_waiter *waiters;
    struct origin_flight *next;
};

struct origin_flights {
    struct origin_stripe {
        _Alignas(BASE_CACHE_LINE) base_lock lock;
        struct origin_flight *chains[ORIGIN_CHAINS];
    } stripes[ORIGIN_STRIPES];
};

/* Also forgets a parent's flights after a fork. */
void origin_flights_init(struct origin_flights *flights);

/* An id's low bits place it in other tables, so these use the middle ones. */
static inline struct origin_stripe *origin_stripe(struct origin_flights *flights, uint64_t id)
{
    return &flights->stripes[(id >> 20) % ORIGIN_STRIPES];
}

static inline void origin_lock(struct origin_flights *flights, uint64_t id)
{
    base_take_lock(&origin_stripe(flights, id)->lock, BASE_HELD);
}

static inline void origin_unlock(struct origin_flights *flights, uint64_t id)
{
    base_unlock(&origin_stripe(flights, id)->lock);
}

static inline struct origin_flight **origin_chain(struct origin_flights *flights, uint64_t id)
{
    return &origin_stripe(flights, id)->chains[(id >> 32 & 0xffff) * ORIGIN_CHAINS >> 16];
}

/* Under the lock: this thread's own flight for the key if it has one, else the newest, or NULL. */
static inline struct origin_flight *origin_find(struct origin_flights *flights,
                                                const struct origin_flight *like)
{
    struct origin_flight *found = NULL;
    for (struct origin_flight *flight = *origin_chain(flights, like->id); flight;
         flight = flight->next)
        if (flight->id == like->id && flight->key.size == like->key.size &&
            memcmp(flight->key.data, like->key.data, like->key.size) == 0 &&
            (!found || flight->thread == like->thread))
            found = flight;
    return found;
}

/* Under the lock. */
static inline void origin_take_off(struct origin_flights *flights, struct origin_flight *flight)
{
    struct origin_flight **chain = origin_chain(flights, flight->id);
    flight->next = *chain;
    *chain = flight;
}

/* Under the lock, which it releases. True, with the flight's status and, if that is TIERCE_OK, a
 * copy of its value; false if it had no result by the real time `deadline_ms`. */
bool origin_wait(struct origin_flights *flights, struct origin_flight *flight, uint64_t deadline_ms,
                 tierce_value *value, tierce_status *status);

/* Ends the flight. With no `value` it has no result, and its waiters look again. A failure comes
 * with this thread's last error. */
void origin_land(struct origin_flights *flights, struct origin_flight *flight, tierce_status status,
                 const tierce_value *value);
