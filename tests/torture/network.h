/* What lies between the hosts and the broker: a proxy for each host on loopback, or a network
 * namespace for each, joined to the broker's by a veth pair. Only the director calls these. */
#pragma once

#include "tests/support/broker.h"

enum link_state {
    LINK_WHOLE,
    LINK_LOSSY,
    LINK_CUT
};

/* False if this process may not make namespaces. */
bool network_can_make_namespaces(void);

/* Initialises the broker to listen on it. With namespaces, moves the caller into the broker's. */
void network_create(struct test_broker *broker, bool namespaces);

/* In a host's new process. Returns the broker's endpoint from there. */
const char *network_enter(unsigned host);

/* Neither side is told. */
void network_set(unsigned host, enum link_state state);

/* Often, so that a lossy link can drop something. */
void network_tick(void);
