/* Reads requests and answers them. A message of one part is a frame from Tierce itself. Any other
 * is from a stock socket: an optional envelope that ends in an empty part, then a verb. A peer's
 * acknowledgements and refusals keep the order of its requests. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "bus/broker/state.h"

enum {
    MAX_PARTS = 8,
    MAX_SEND_SIZE =
        BUS_BATCH_SIZE + BUS_MESSAGE_OVERHEAD + BASE_MAX_TOPIC_SIZE + BASE_MAX_EVENT_SIZE,
    STEP_BYTES = 1 << 20,
    LONGEST_WAIT_MS = 5000
};

bool broker_send_route(struct broker *broker, const struct broker_route *route)
{
    errno = EHOSTUNREACH;
    bool sent = route->size != 0;
    for (size_t at = 0, size = 0; sent && at < route->size; at += size) {
        size = (unsigned char)route->parts[at++];
        sent = bus_send_part(broker->ports.requests, route->parts + at, size, true);
    }
    return sent;
}

bool broker_send_frame(struct broker *broker, const struct broker_route *route,
                       const struct bus_frame *frame)
{
    zmq_msg_t part;
    if (!bus_frame_to_part(frame, &part))
        return false;
    if (broker_send_route(broker, route))
        return bus_send_message(broker->ports.requests, &part, false);
    zmq_msg_close(&part);
    return false;
}

static void send_text(struct broker *broker, const struct broker_route *route, const char *word,
                      const char *text)
{
    if (broker_send_route(broker, route)) {
        bus_send_part(broker->ports.requests, word, strlen(word), true);
        bus_send_part(broker->ports.requests, text, strlen(text), false);
    }
}

static void send_refusal(struct broker *broker, const struct broker_pending *request,
                         enum bus_frame_type type, tierce_status status, const char *reason)
{
    if (request->stock)
        send_text(broker, &request->route, "error", reason);
    else
        broker_send_frame(broker, &request->route,
                          &(struct bus_frame){BUS_FRAME_REFUSAL, .refusal = {type, status},
                                              .payload = reason, .payload_size = strlen(reason)});
}

static void acknowledge(struct broker *broker, const struct broker_pending *request,
                        struct bus_position position)
{
    if (request->stock) {
        char json[BROKER_POSITION_SIZE];
        broker_format_position(position, json);
        send_text(broker, &request->route, "ok", json);
    } else {
        broker_send_frame(broker, &request->route,
                          &(struct bus_frame){BUS_FRAME_ACK, .ack = position});
    }
}

void broker_answer_pending(struct broker *broker, tierce_status status, struct bus_position before)
{
    for (size_t i = 0; i < broker->pending_count; i++) {
        const struct broker_pending *request = &broker->pending[i];
        if (status == TIERCE_OK)
            acknowledge(broker, request,
                        (struct bus_position){before.epoch, before.sequence + request->count});
        else
            send_refusal(broker, request, BUS_FRAME_SEND, status, tierce_last_error());
    }
    broker->pending_count = 0;
}

static void refuse(struct broker *broker, const struct broker_pending *request,
                   enum bus_frame_type type, tierce_status status)
{
    char reason[BASE_ERROR_SIZE];
    snprintf(reason, sizeof reason, "%s", tierce_last_error());
    broker_note_refusal(broker);
    broker_commit(broker, NULL);
    send_refusal(broker, request, type, status, reason);
}

static void await_commit(struct broker *broker, struct broker_pending *request)
{
    request->count = broker->batch_count;
    broker->pending[broker->pending_count++] = *request;
    if (broker->pending_count == BROKER_MAX_PENDING || broker->batch.size >= BUS_BATCH_SIZE)
        broker_commit(broker, NULL);
}

/* All of the frame's messages, or none. */
static tierce_status take_messages(struct broker *broker, const struct bus_frame *frame)
{
    if (frame->payload_size > MAX_SEND_SIZE)
        return base_fail(TIERCE_TOO_LARGE, "a frame may carry %d bytes at most", MAX_SEND_SIZE);
    uint64_t count = 0, events = 0;
    for (const char *at = frame->payload, *end = at + frame->payload_size; at < end; count++) {
        struct bus_message message;
        if (!bus_wire_unpack(&at, end, &message))
            return base_fail(TIERCE_INVALID, "a frame holds a malformed message");
        if (message.kind != BUS_EVENT)
            continue;
        tierce_status status =
            base_event_check(message.name, message.name_size, message.body, message.body_size);
        if (status != TIERCE_OK)
            return status;
        events++;
    }
    if (!base_buffer_append(&broker->batch, frame->payload, frame->payload_size)) {
        broker->batch.failed = false;
        return base_no_memory();
    }
    broker->batch_count += count;
    broker->batch_events += events;
    return TIERCE_OK;
}

static tierce_status send_status(struct broker *broker, const struct broker_route *route)
{
    struct base_buffer *json = &broker->scratch;
    base_buffer_reset(json);
    broker_write_status(broker, json);
    if (json->failed)
        return base_no_memory();
    broker_send_frame(
        broker, route,
        &(struct bus_frame){BUS_FRAME_STATUS, .payload = json->data, .payload_size = json->size});
    return TIERCE_OK;
}

static tierce_status take_frame(struct broker *broker, struct broker_pending *request,
                                struct bus_frame *frame)
{
    switch (frame->type) {
    case BUS_FRAME_SEND: {
        tierce_status status = take_messages(broker, frame);
        if (status == TIERCE_OK)
            await_commit(broker, request);
        return status;
    }
    case BUS_FRAME_PING:
        return broker_take_ping(broker, &request->route, frame);
    case BUS_FRAME_CONFIRM:
        frame->wait.patience_ms = base_min(frame->wait.patience_ms, LONGEST_WAIT_MS);
        return broker_add_waiter(broker,
                                 &(struct broker_waiter){frame->wait, .route = request->route});
    case BUS_FRAME_STATUS:
        return send_status(broker, &request->route);
    default:
        return base_fail(TIERCE_INVALID, "a frame of type %u is not a request", frame->type);
    }
}

/* From a topic and the JSON after it. */
static tierce_status take_event(struct broker *broker, zmq_msg_t parts[2])
{
    struct bus_message event = {
        BUS_EVENT, .name = zmq_msg_data(&parts[0]), .name_size = zmq_msg_size(&parts[0]),
        .body = zmq_msg_data(&parts[1]), .body_size = zmq_msg_size(&parts[1])};
    tierce_status status =
        base_event_check(event.name, event.name_size, event.body, event.body_size);
    return status == TIERCE_OK ? broker_add(broker, &event) : status;
}

static bool is_publish(zmq_msg_t *part)
{
    static const char verb[] = "publish";
    return zmq_msg_size(part) == strlen(verb) &&
           memcmp(zmq_msg_data(part), verb, strlen(verb)) == 0;
}

/* The index of the first part after the sender's id and the envelope. */
static size_t find_verb(zmq_msg_t *parts, size_t count)
{
    for (size_t i = 1; i < count && i < MAX_PARTS && !is_publish(&parts[i]); i++)
        if (zmq_msg_size(&parts[i]) == 0)
            return i + 1;
    return 1;
}

static bool keep_route(struct broker_route *route, zmq_msg_t *parts, size_t count)
{
    route->size = 0;
    for (size_t i = 0; i < count; i++) {
        size_t size = zmq_msg_size(&parts[i]);
        if (size > UINT8_MAX || route->size + 1 + size > sizeof route->parts)
            return false;
        route->parts[route->size++] = (char)size;
        memcpy(route->parts + route->size, zmq_msg_data(&parts[i]), size);
        route->size += size;
    }
    return true;
}

static void take_request(struct broker *broker, zmq_msg_t *parts, size_t count)
{
    size_t verb = find_verb(parts, count);
    struct broker_pending request;
    request.stock =
        count != 2 || !bus_wire_is_frame(zmq_msg_data(&parts[1]), zmq_msg_size(&parts[1]));
    if (!keep_route(&request.route, parts, verb))
        return;

    struct bus_frame frame = {BUS_FRAME_SEND};
    tierce_status status;
    if (!request.stock) {
        status = bus_wire_decode(zmq_msg_data(&parts[1]), zmq_msg_size(&parts[1]), &frame);
        if (status == TIERCE_OK)
            status = take_frame(broker, &request, &frame);
    } else if (count == verb + 3 && count <= MAX_PARTS && is_publish(&parts[verb])) {
        status = take_event(broker, &parts[verb + 1]);
        if (status == TIERCE_OK)
            await_commit(broker, &request);
    } else {
        status = base_fail(TIERCE_INVALID, "send three frames: \"publish\", the topic, the JSON");
    }
    if (status != TIERCE_OK)
        refuse(broker, &request, frame.type, status);
}

static void take_plain_event(struct broker *broker, zmq_msg_t *parts, size_t count)
{
    tierce_status status =
        count == 2 ? take_event(broker, parts)
                   : base_fail(TIERCE_INVALID, "a PUB must send two frames: the topic, the JSON");
    if (status != TIERCE_OK)
        broker_note_refusal(broker);
}

static void drain(struct broker *broker, void *socket,
                  void (*take)(struct broker *broker, zmq_msg_t *parts, size_t count))
{
    zmq_msg_t parts[MAX_PARTS];
    for (size_t i = 0; i < MAX_PARTS; i++)
        zmq_msg_init(&parts[i]);
    for (size_t taken = 0, bytes = 0; taken < BROKER_MAX_PENDING && bytes < STEP_BYTES; taken++) {
        size_t count = bus_receive_parts(socket, parts, MAX_PARTS);
        if (count == 0)
            break;
        bytes += zmq_msg_size(&parts[base_min(count, MAX_PARTS) - 1]);
        take(broker, parts, count);
    }
    for (size_t i = 0; i < MAX_PARTS; i++)
        zmq_msg_close(&parts[i]);
}

void broker_take_requests(struct broker *broker)
{
    drain(broker, broker->ports.requests, take_request);
}

void broker_take_plain_events(struct broker *broker)
{
    drain(broker, broker->ports.plain, take_plain_event);
}
