/* The relay's office, and the host's place on the bus. None of it takes a lock. Two relays at once
 * are harmless: applying an event twice only evicts twice, and the cursor moves only from the value
 * that its mover began with. */
#pragma once

#include "host/control.h"

/* Takes or renews the office for `term_ms`, if it is this member's, vacant, lapsed or a dead
 * member's, or if this member is `able` to run every rule and the holder is not. */
bool host_hold_office(struct host *host, bool able, uint64_t term_ms);
void host_resign_office(struct host *host);
bool host_has_relay(const struct host *host);

/* The relay calls host_relay_will_sleep before its last look at the outbox, and then polls
 * wake_fds[0]; a change after that look wakes it. */
void host_relay_will_sleep(struct host *host);
void host_wake_relay(struct host *host);
void host_drain_wakes(struct host *host);

struct host_cursor {
    uint64_t epoch, sequence;
};

struct host_cursor host_get_cursor(const struct host *host);
void host_move_cursor(struct host *host, struct host_cursor from, struct host_cursor to);
