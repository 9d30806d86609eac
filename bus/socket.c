/* Even a call that does not block polls inside libzmq, so a signal can interrupt it; each is tried
 * again. */
#include "bus/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/status.h"

void *bus_context_open(void)
{
    void *context = zmq_ctx_new();
    if (!context)
        base_set_error("cannot start ZeroMQ: %s", zmq_strerror(errno));
    return context;
}

void bus_context_close(void *context)
{
    if (context)
        TEMP_FAILURE_RETRY(zmq_ctx_term(context));
}

void bus_socket_set(void *socket, int option, int value)
{
    zmq_setsockopt(socket, option, &value, sizeof value);
}

void *bus_socket_open(void *context, int type, const char *endpoint)
{
    void *socket = zmq_socket(context, type);
    if (!socket) {
        base_set_error("cannot make a socket for %s: %s", endpoint, zmq_strerror(errno));
        return NULL;
    }
    int64_t max_part_size = BUS_MAX_PART_SIZE;
    zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &max_part_size, sizeof max_part_size);
    bus_socket_set(socket, ZMQ_LINGER, 0);
    bus_socket_set(socket, ZMQ_IPV6, strchr(endpoint, '[') != NULL);
    return socket;
}

void bus_socket_close(void *socket, void *monitor)
{
    if (socket) {
        /* An event for a closed monitor would block libzmq's thread for good. */
        zmq_socket_monitor(socket, NULL, 0);
        zmq_close(socket);
    }
    if (monitor)
        zmq_close(monitor);
}

void *bus_monitor_open(void *context, void *socket, int events)
{
    char endpoint[32];
    snprintf(endpoint, sizeof endpoint, "inproc://%" PRIx64, base_random());
    void *monitor = bus_socket_open(context, ZMQ_PAIR, endpoint);
    if (!monitor)
        return NULL;
    bus_socket_set(monitor, ZMQ_RCVHWM, 0); /* So would a full one. */
    if (zmq_socket_monitor(socket, endpoint, events) == 0 && zmq_connect(monitor, endpoint) == 0)
        return monitor;
    base_set_error("cannot watch a socket: %s", zmq_strerror(errno));
    zmq_socket_monitor(socket, NULL, 0);
    zmq_close(monitor);
    return NULL;
}

int bus_monitor_next(void *monitor, int *value)
{
    uint16_t event = 0;
    zmq_msg_t part;
    zmq_msg_init(&part);
    if (bus_receive_parts(monitor, &part, 1)) {
        memcpy(&event, zmq_msg_data(&part), sizeof event);
        memcpy(value, (char *)zmq_msg_data(&part) + sizeof event, sizeof *value);
    }
    zmq_msg_close(&part);
    return event;
}

size_t bus_receive_parts(void *socket, zmq_msg_t *parts, size_t capacity)
{
    zmq_msg_t surplus;
    zmq_msg_init(&surplus);
    size_t count = 0;
    for (bool more = true; more; count++) {
        zmq_msg_t *part = count < capacity ? &parts[count] : &surplus;
        if (TEMP_FAILURE_RETRY(zmq_msg_recv(part, socket, ZMQ_DONTWAIT)) < 0)
            break;
        more = zmq_msg_more(part);
    }
    zmq_msg_close(&surplus);
    return count;
}

bool bus_send_part(void *socket, const void *data, size_t size, bool more)
{
    int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);
    return TEMP_FAILURE_RETRY(zmq_send(socket, data, size, flags)) >= 0;
}

bool bus_send_message(void *socket, zmq_msg_t *part, bool more)
{
    int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);
    bool sent = TEMP_FAILURE_RETRY(zmq_msg_send(part, socket, flags)) >= 0;
    zmq_msg_close(part);
    return sent;
}

bool bus_frame_to_part(const struct bus_frame *frame, zmq_msg_t *part)
{
    if (zmq_msg_init_size(part, bus_wire_size(frame)) != 0)
        return false;
    bus_wire_encode(frame, zmq_msg_data(part));
    return true;
}
