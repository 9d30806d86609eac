/* What both ends need of ZeroMQ: socket calls that never block. A socket belongs to one thread at a
 * time. */
#pragma once

#include <zmq.h>

#include "bus/wire.h"

enum {
    /* libzmq cuts off a peer that sends a larger part. It is well over the limit on an event, so
     * that a publisher who overshoots that is told. */
    BUS_MAX_PART_SIZE = 8 << 20
};

/* NULL, with the reason set, if there is none to be had. Closing waits for its sockets. */
void *bus_context_open(void);
void bus_context_close(void *context);

/* A socket for that endpoint that drops what is unsent when it closes, or NULL. */
void *bus_socket_open(void *context, int type, const char *endpoint);
void bus_socket_set(void *socket, int option, int value);

/* Closes a socket and its monitor. Either may be NULL. */
void bus_socket_close(void *socket, void *monitor);

/* A socket on which those ZMQ_EVENTs of `socket` arrive, or NULL. */
void *bus_monitor_open(void *context, void *socket, int events);

/* The next event, with its value, or zero. */
int bus_monitor_next(void *monitor, int *value);

/* Takes the next message, if one is waiting, and returns how many parts it had. Those beyond
 * `capacity` are dropped. */
size_t bus_receive_parts(void *socket, zmq_msg_t *parts, size_t capacity);

bool bus_send_part(void *socket, const void *data, size_t size, bool more);

/* Closes the part, whether or not it could be sent. */
bool bus_send_message(void *socket, zmq_msg_t *part, bool more);

/* Initialises `part` with the encoded frame. False without memory. */
bool bus_frame_to_part(const struct bus_frame *frame, zmq_msg_t *part);
