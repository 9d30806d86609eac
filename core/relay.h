/* The thread that, in one process of a host at a time, connects the journal to the bus. */
#pragma once

#include "core/seat.h"

/* How long opening waits for a broker that the host has never met. */
enum {
    CORE_FIRST_CONTACT_MS = 300
};

/* Runs until tierce.closing. */
void *core_relay(void *handle);

/* For the host's last process, once its relay thread has ended: gives up the lease. */
void core_relay_leave(struct core_seat *seat);

/* Waits until the broker has every change made on the host so far, or the real time `until_ms`. A
 * caller that is `impatient` does not wait for a broker that is known to be silent. */
tierce_status core_drain_outbox(tierce *t, uint64_t until_ms, bool impatient);
