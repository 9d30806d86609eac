#include "origin/flight.h"

#include <stdio.h>
#include <string.h>

#include "base/futex.h"
#include "base/status.h"
#include "base/value.h"

enum {
    WAITING,
    ANSWERED,
    DISMISSED
};

struct origin_waiter {
    _Atomic uint32_t state;
    tierce_value *value;
    tierce_status status;
    char error[BASE_ERROR_SIZE];
    struct origin_waiter *next;
};

/* An id's low bits place it in other tables, so these use the middle ones. */
static struct origin_stripe *stripe_of(struct origin_flights *flights, uint64_t id)
{
    return &flights->stripes[(id >> 20) % ORIGIN_STRIPES];
}

static struct origin_flight **chain_of(struct origin_flights *flights, uint64_t id)
{
    return &stripe_of(flights, id)->chains[(id >> 32 & 0xffff) * ORIGIN_CHAINS >> 16];
}

void origin_flights_init(struct origin_flights *flights)
{
    memset(flights, 0, sizeof *flights);
}

void origin_lock(struct origin_flights *flights, uint64_t id)
{
    base_take_lock(&stripe_of(flights, id)->lock, BASE_HELD);
}

void origin_unlock(struct origin_flights *flights, uint64_t id)
{
    base_unlock(&stripe_of(flights, id)->lock);
}

struct origin_flight *origin_find(struct origin_flights *flights, const struct origin_flight *like)
{
    struct origin_flight *found = NULL;
    for (struct origin_flight *flight = *chain_of(flights, like->id); flight; flight = flight->next)
        if (flight->id == like->id && flight->key.size == like->key.size &&
            memcmp(flight->key.data, like->key.data, like->key.size) == 0 &&
            (!found || flight->thread == like->thread))
            found = flight;
    return found;
}

void origin_take_off(struct origin_flights *flights, struct origin_flight *flight)
{
    struct origin_flight **chain = chain_of(flights, flight->id);
    flight->next = *chain;
    *chain = flight;
}

bool origin_wait(struct origin_flights *flights, struct origin_flight *flight, uint64_t deadline_ms,
                 tierce_value *value, tierce_status *status)
{
    uint64_t id = flight->id;
    struct origin_waiter waiter = {.value = value, .next = flight->waiters};
    flight->waiters = &waiter;
    origin_unlock(flights, id);

    for (uint64_t now_ms; waiter.state == WAITING && (now_ms = base_real_ms()) < deadline_ms;)
        base_futex_wait(&waiter.state, WAITING, deadline_ms - now_ms);

    origin_lock(flights, id);
    if (waiter.state == WAITING) { /* so the flight is still there */
        struct origin_waiter **link = &flight->waiters;
        while (*link != &waiter)
            link = &(*link)->next;
        *link = waiter.next;
    }
    origin_unlock(flights, id);

    if (waiter.error[0])
        base_set_error("%s", waiter.error);
    *status = waiter.status;
    return waiter.state == ANSWERED;
}

static void answer(struct origin_waiter *waiter, tierce_status status, const tierce_value *value)
{
    if (status == TIERCE_OK)
        status = base_value_set(waiter->value, value->data, value->size);
    if (status != TIERCE_OK && status != TIERCE_NOT_FOUND)
        snprintf(waiter->error, sizeof waiter->error, "%s", tierce_last_error());
    waiter->value->tier = value->tier;
    waiter->value->age_ms = value->age_ms;
    waiter->status = status;
}

void origin_land(struct origin_flights *flights, struct origin_flight *flight, tierce_status status,
                 const tierce_value *value)
{
    origin_lock(flights, flight->id);
    struct origin_flight **link = chain_of(flights, flight->id);
    while (*link != flight)
        link = &(*link)->next;
    *link = flight->next;

    for (struct origin_waiter *waiter = flight->waiters; waiter; waiter = waiter->next) {
        if (value)
            answer(waiter, status, value);
        waiter->state = value ? ANSWERED : DISMISSED;
        base_futex_wake(&waiter->state);
    }
    origin_unlock(flights, flight->id);
}
