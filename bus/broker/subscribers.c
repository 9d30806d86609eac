/* Passes users' events to stock SUB sockets.
 *
 * libzmq bounds a subscriber's queue in messages, which is enough for small events. Large ones
 * share a budget in bytes, and so that one stalled subscriber cannot keep it from the others, a
 * connection that takes nothing while the budget runs out is cut. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "bus/broker/state.h"

enum {
    SMALL_EVENT_SIZE = 1024,
    BUDGET_BYTES = 32 << 20
};

struct subscriber {
    int fd;                 /* libzmq's, which may close it at any time */
    ino_t inode;            /* tells the connection from a later one with the same descriptor */
    uint64_t stalled_bytes; /* queued since it was last seen to take any */
};

/* libzmq's thread frees it once every subscriber has taken or dropped it. */
struct large_event {
    _Atomic(_Atomic uint64_t *) queued_bytes; /* released here, and acquired on that thread */
    size_t size;
    char json[];
};

static ino_t inode_of(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 ? file.st_ino : 0;
}

static struct subscriber *subscribers_of(const struct broker *broker)
{
    return (void *)broker->subscribers.data;
}

void broker_track_subscribers(struct broker *broker)
{
    int fd = -1;
    for (int event; (event = bus_monitor_next(broker->ports.events_monitor, &fd)) != 0;) {
        struct subscriber *subscribers = subscribers_of(broker);
        for (size_t i = broker->subscriber_count; i-- > 0;)
            if (subscribers[i].fd == fd)
                subscribers[i] = subscribers[--broker->subscriber_count];
        broker->subscribers.size = broker->subscriber_count * sizeof *subscribers;
        broker->subscribers.failed = false;
        if (event == ZMQ_EVENT_ACCEPTED &&
            base_buffer_append(&broker->subscribers, &(struct subscriber){fd, inode_of(fd)},
                               sizeof *subscribers))
            broker->subscriber_count++;
    }
}

static void cut_stalled(struct broker *broker, size_t event_size)
{
    broker_track_subscribers(broker);
    for (size_t i = 0; i < broker->subscriber_count; i++) {
        struct subscriber *subscriber = &subscribers_of(broker)[i];
        if (poll(&(struct pollfd){subscriber->fd, POLLOUT}, 1, 0) != 0)
            subscriber->stalled_bytes = 0;
        else
            subscriber->stalled_bytes += event_size;
        if (subscriber->stalled_bytes <= BUDGET_BYTES / 4 ||
            inode_of(subscriber->fd) != subscriber->inode)
            continue;
        shutdown(subscriber->fd, SHUT_RDWR);
        subscriber->stalled_bytes = 0;
        broker->counters.subscribers_cut++;
        base_log(&broker->options.log, TIERCE_LOG_WARNING,
                 "disconnected a subscriber that had stopped reading");
    }
}

static void free_large(void *json, void *hint)
{
    (void)json;
    struct large_event *event = hint;
    _Atomic uint64_t *queued_bytes = event->queued_bytes;
    *queued_bytes -= event->size;
    free(event);
}

static bool make_large_part(struct broker *broker, const struct bus_message *message,
                            zmq_msg_t *part)
{
    size_t size = message->body_size;
    if (broker->queued_bytes > BUDGET_BYTES / 2)
        cut_stalled(broker, size);
    struct large_event *event =
        broker->queued_bytes < BUDGET_BYTES ? malloc(sizeof *event + size) : NULL;
    if (!event)
        return false;
    event->size = size;
    memcpy(event->json, message->body, size);
    event->queued_bytes = &broker->queued_bytes;
    if (zmq_msg_init_data(part, event->json, size, free_large, event) != 0) {
        free(event);
        return false;
    }
    broker->queued_bytes += size;
    return true;
}

static bool make_part(struct broker *broker, const struct bus_message *message, zmq_msg_t *part)
{
    if (message->body_size > SMALL_EVENT_SIZE)
        return make_large_part(broker, message, part);
    if (zmq_msg_init_size(part, message->body_size) != 0)
        return false;
    memcpy(zmq_msg_data(part), message->body, message->body_size);
    return true;
}

static void send_event(struct broker *broker, const struct bus_message *event,
                       struct bus_position position)
{
    zmq_msg_t json;
    if (!make_part(broker, event, &json)) {
        broker->counters.events_withheld++;
        return;
    }
    char text[BROKER_POSITION_SIZE];
    broker_format_position(position, text);
    bus_send_part(broker->ports.events, event->name, event->name_size, true);
    bus_send_message(broker->ports.events, &json, true);
    bus_send_part(broker->ports.events, text, strlen(text), false);
}

void broker_feed_subscribers(struct broker *broker, struct bus_position before)
{
    if (broker->subscriber_count == 0)
        return;
    const char *at = broker->batch.data, *end = at + broker->batch.size;
    struct bus_position position = before;
    for (struct bus_message message; bus_wire_unpack(&at, end, &message);) {
        position.sequence++;
        if (message.kind == BUS_EVENT)
            send_event(broker, &message, position);
    }
}
