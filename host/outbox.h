/* What this host has yet to tell the others: the journal's outgoing records after `sent`, and for
 * each cache a count of the fleet-wide clears that it owes. */
#pragma once

#include "host/control.h"

/* Takes no lock, so it cannot fail. */
void host_owe_clear(struct host *host, unsigned cache);

/* For when the ring has lapped the outbox: owes a clear for each cache that lost a record. */
void host_write_off_outbox(struct host *host);

/* How long the oldest unsent change has waited. */
uint64_t host_outbox_age_ms(const struct host *host);

/* All that was in the outbox at one moment. */
struct host_outbox_goal {
    uint64_t position;
    bool records_sent;
    uint64_t clears[BASE_MAX_CACHES + 1];
};

void host_outbox_set_goal(const struct host *host, struct host_outbox_goal *goal);
bool host_outbox_reached(const struct host *host, struct host_outbox_goal *goal);

/* The caches that have unsent changes, for carrying over to a new control file. */
struct host_debts {
    bool unknown;
    unsigned count;
    char names[BASE_MAX_CACHES][BASE_MAX_NAME_SIZE + 1];
};

void host_debts_list(const struct host *host, struct host_debts *debts);
void host_debts_assume(struct host *host, const struct host_debts *debts);

/* Moves them from a retired host to its successor. */
void host_debts_hand_over(struct host *from, struct host *to);
