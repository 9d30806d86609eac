/* The frames that hosts and the broker exchange, each one ZeroMQ message of one part:
 *
 *     'T', version, type, checksum (8), the type's words (8 each), payload
 *
 * and the messages packed into a payload, which the broker's log stores as they are:
 *
 *     kind, name size, body size (4), host (8), name, body
 *
 * Numbers are little-endian. Every function here is pure. */
#pragma once

#include "base/event.h"
#include "bus/bus.h"

enum {
    BUS_WIRE_VERSION = 1,
    BUS_MESSAGE_OVERHEAD = 14,
    BUS_HOST_NAME_SIZE = 256,   /* with its NUL; the broker's log stores it so */
    BUS_BATCH_SIZE = 128 << 10, /* A payload takes no further message once it is this large. */

    /* The broker stops feeding a relay that has this much unread, as bus_wire_cost counts it. */
    BUS_FEED_WINDOW = 8 << 20
};

enum bus_frame_type {
    BUS_FRAME_SEND,    /* to the broker; payload: messages */
    BUS_FRAME_ACK,     /* answers SEND */
    BUS_FRAME_PING,    /* to the broker; payload: the host's name */
    BUS_FRAME_PONG,    /* answers PING; payload: replayed messages */
    BUS_FRAME_FEED,    /* to a relay that has been sent all before it; payload: messages */
    BUS_FRAME_PROD,    /* to a relay: ping now */
    BUS_FRAME_CONFIRM, /* to the broker */
    BUS_FRAME_VERDICT, /* answers CONFIRM; payload: the hosts that have not confirmed */
    BUS_FRAME_STATUS,  /* to the broker, and back with JSON as its payload */
    BUS_FRAME_REFUSAL, /* answers any request; payload: the reason */
    BUS_FRAME_TYPES
};

enum bus_ping_purpose {
    BUS_PING_FOLLOW,
    BUS_PING_REPLAY, /* send what follows the cursor, even if it was sent before */
    BUS_PING_RETIRE, /* this relay is closing, and the host stays */
    BUS_PING_LEAVE   /* this relay is closing, and is the host's last */
};

struct bus_ping {
    uint64_t purpose;
    uint64_t relay, host;
    uint64_t opened_ns, sent_ns; /* on the host's clock, which orders its relays */
    uint64_t lease_ms;
    uint64_t received; /* the cost of the feed that this connection has read */
    struct bus_position cursor;
};

/* A FEED has the first two fields alone. */
struct bus_feed {
    struct bus_position from, to;
    uint64_t lost; /* nonzero if what lies between them is not known */
    uint64_t newest;
    uint64_t sent;    /* the cost of the feed so far, this frame included */
    uint64_t ping_ns; /* the ping's sent_ns */
};

/* A confirmation is a series of short waits, so that a dead connection shows. The client starts
 * with zeros and sends each verdict back as its next request. */
struct bus_wait {
    uint64_t patience_ms;
    struct bus_position target;
    uint64_t acknowledged_ms, started_ms; /* on the clock of the broker of target.epoch */
    uint64_t done;
};

struct bus_refusal {
    uint64_t request; /* its type */
    uint64_t status;
};

struct bus_frame {
    enum bus_frame_type type;
    union {
        uint64_t words[sizeof(struct bus_ping) / sizeof(uint64_t)];
        struct bus_position ack;
        struct bus_ping ping;
        struct bus_feed feed;
        struct bus_wait wait;
        struct bus_refusal refusal;
    };
    const char *payload;
    size_t payload_size;
};

size_t bus_wire_size(const struct bus_frame *frame);
void bus_wire_encode(const struct bus_frame *frame, char *out);

/* Whether the bytes claim to be a frame, of whatever version. */
bool bus_wire_is_frame(const char *data, size_t size);

/* The payload points into `data`. */
tierce_status bus_wire_decode(const char *data, size_t size, struct bus_frame *frame);

/* About the memory that a frame takes in a queue. */
static inline uint64_t bus_wire_cost(const struct bus_frame *frame)
{
    return frame->payload_size + 256;
}

/* Whether the message's kind and sizes are within the limits. It does not read an event's JSON. */
tierce_status bus_wire_check_message(const struct bus_message *message);

/* False, with the payload as it was, without memory. */
bool bus_wire_pack(struct base_buffer *payload, const struct bus_message *message);

/* Reads the message at *at, all but its sequence, and steps over it. False at `end` or at a
 * malformed one, where *at stays. */
bool bus_wire_unpack(const char **at, const char *end, struct bus_message *message);

static inline bool bus_same_position(struct bus_position a, struct bus_position b)
{
    return a.epoch == b.epoch && a.sequence == b.sequence;
}

/* Sequences of different epochs do not compare, since the epochs may be of different histories. */
static inline bool bus_has_reached(struct bus_position cursor, struct bus_position goal)
{
    return cursor.epoch == goal.epoch && cursor.sequence >= goal.sequence;
}
