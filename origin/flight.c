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

void origin_flights_init(struct origin_flights *flights)
{
    memset(flights, 0, sizeof *flights);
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

BASE_RARE static void wake(struct origin_waiter *waiter, tierce_status status,
                           const tierce_value *value)
{
    for (; waiter; waiter = waiter->next) {
        if (value)
            answer(waiter, status, value);
        waiter->state = value ? ANSWERED : DISMISSED;
        base_futex_wake(&waiter->state);
    }
}

void origin_land(struct origin_flights *flights, struct origin_flight *flight, tierce_status status,
                 const tierce_value *value)
{
    uint64_t id = flight->id;
    origin_lock(flights, id);
    struct origin_flight **link = origin_chain(flights, id);
    while (*link != flight)
        link = &(*link)->next;
    *link = flight->next;
    if (flight->waiters)
        wake(flight->waiters, status, value);
    origin_unlock(flights, id);
}
