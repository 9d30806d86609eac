/* The broker's listening sockets, and who may connect to them. One thread. */
#pragma once

#include "base/address.h"
#include "bus/broker/broker.h"
#include "bus/keys.h"
#include "bus/socket.h"

enum {
    BROKER_ENDPOINT_SIZE = BASE_HOST_SIZE + 32
};

struct broker_ports {
    void *context;
    void *requests;                /* ROUTER: publishers and relays */
    void *events, *events_monitor; /* PUB: stock subscribers, and their comings and goings */
    void *plain;                   /* SUB: plain publishers; or NULL */
    void *keeper;                  /* REP: libzmq asks it about each CURVE client; or NULL */
    char events_endpoint[BROKER_ENDPOINT_SIZE];
    uint8_t secret_key[BUS_KEY_SIZE];
    struct base_buffer allowed_keys;
};

/* Checks the endpoints and reads the keys, and binds nothing. Starts as {0}. */
tierce_status broker_ports_prepare(struct broker_ports *ports,
                                   const struct broker_options *options);
tierce_status broker_ports_bind(struct broker_ports *ports, const struct broker_options *options);
void broker_ports_close(struct broker_ports *ports);

/* Answers a question that waits on the keeper. False if a client was turned away. */
bool broker_ports_admit(struct broker_ports *ports);
