/* The input is a series of requests to a broker in this process. The log must grow
 * by exactly what is acknowledged, and hosts must be fed only sound messages. */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/util.h"
#include "bus/broker/state.h"
#include "tests/fuzz/fuzz.h"

enum {
    PEERS = 2,
    MAX_PARTS = 10
};

static struct broker *broker;
static void *peers[PEERS];

static void stop(void)
{
    for (size_t i = 0; i < PEERS; i++)
        zmq_close(peers[i]);
    broker_close(broker);
}

static void start(void)
{
    static const char endpoint[] = "inproc://requests";
    fuzz_enter_scratch_directory();
    struct broker_options options = {"data", BROKER_MIN_LOG_BYTES, "ipc://socket"};
    require(broker_open(&options, &broker) == TIERCE_OK);
    require(zmq_bind(broker->ports.requests, endpoint) == 0);
    for (size_t i = 0; i < PEERS; i++) {
        peers[i] = bus_socket_open(broker->ports.context, ZMQ_DEALER, endpoint);
        require(peers[i] && zmq_connect(peers[i], endpoint) == 0);
    }
    require(atexit(stop) == 0);
}

/* ---- Requests ---- */

static struct fuzz_input take_text(struct fuzz_input *input)
{
    return fuzz_take_bytes(input, fuzz_take_number(input, 1));
}

/* Mostly a number that means something to the broker. */
static uint64_t take_word(struct fuzz_input *input)
{
    uint64_t choice = fuzz_take_number(input, 1), near = choice % 64;
    switch (choice / 64) {
    case 0:
        return near;
    case 1:
        return broker->log.newest + 8 - near;
    case 2:
        return broker->log.history.epoch;
    default:
        return fuzz_take_number(input, 8);
    }
}

static void send_frame(void *peer, struct fuzz_input *input, struct base_buffer *payload)
{
    struct bus_frame frame = {fuzz_take_number(input, 1) % BUS_FRAME_TYPES};
    for (size_t i = 0; frame.type != BUS_FRAME_SEND && i < BASE_COUNT(frame.words); i++)
        frame.words[i] = take_word(input);
    for (uint64_t count = fuzz_take_number(input, 1) % 4; count > 0; count--) {
        enum bus_kind kind = fuzz_take_number(input, 1);
        struct fuzz_input name = take_text(input), body = take_text(input);
        bus_wire_pack(
            payload, &(struct bus_message){kind, 0, 1, name.data, body.data, name.size, body.size});
    }
    struct fuzz_input rest = take_text(input);
    require(base_buffer_append(payload, rest.data, rest.size));
    frame.payload = payload->data;
    frame.payload_size = payload->size;
    zmq_msg_t part;
    require(bus_frame_to_part(&frame, &part) && bus_send_message(peer, &part, false));
}

static void send_parts(void *peer, struct fuzz_input *input)
{
    for (uint64_t left = fuzz_take_number(input, 1) % MAX_PARTS + 1; left > 0; left--) {
        struct fuzz_input text = take_text(input);
        require(bus_send_part(peer, text.data, text.size, left > 1));
    }
}

/* ---- Answers ---- */

static uint64_t count_sound_messages(const char *at, size_t size)
{
    uint64_t count = 0;
    for (const char *end = size ? at + size : at; at < end; count++) {
        struct bus_message message;
        require(bus_wire_unpack(&at, end, &message));
        require(message.kind != BUS_EVENT ||
                base_event_check(message.name, message.name_size, message.body,
                                 message.body_size) == TIERCE_OK);
    }
    return count;
}

/* True for an acknowledgement. */
static bool check_frame(zmq_msg_t *part)
{
    struct bus_frame frame;
    struct base_json_error error;
    require(bus_wire_decode(zmq_msg_data(part), zmq_msg_size(part), &frame) == TIERCE_OK);
    if (frame.type == BUS_FRAME_FEED || (frame.type == BUS_FRAME_PONG && !frame.feed.lost))
        require(count_sound_messages(frame.payload, frame.payload_size) ==
                frame.feed.to.sequence - frame.feed.from.sequence);
    else if (frame.type == BUS_FRAME_STATUS)
        require(base_json_check(frame.payload, frame.payload_size, &error));
    else if (frame.type == BUS_FRAME_ACK)
        require(bus_same_position(frame.ack, broker_log_end(&broker->log)));
    return frame.type == BUS_FRAME_ACK;
}

static size_t count_acknowledgements(void *peer)
{
    zmq_msg_t parts[MAX_PARTS + 2];
    for (size_t i = 0; i < BASE_COUNT(parts); i++)
        zmq_msg_init(&parts[i]);
    size_t acknowledgements = 0;
    for (size_t count; (count = bus_receive_parts(peer, parts, BASE_COUNT(parts)));) {
        require(count <= BASE_COUNT(parts));
        /* A frame goes without an envelope. Before the text of any other answer is its word. */
        acknowledgements +=
            count == 1 ? check_frame(parts) : zmq_msg_size(&parts[count - 2]) == strlen("ok");
    }
    for (size_t i = 0; i < BASE_COUNT(parts); i++)
        zmq_msg_close(&parts[i]);
    return acknowledgements;
}

static void exchange(struct fuzz_input *input)
{
    struct base_buffer sent = {0}, logged = {0};
    uint64_t choice = fuzz_take_number(input, 1), sequence = broker->log.newest;
    bool stock = choice / PEERS % 2;
    if (stock)
        send_parts(peers[choice % PEERS], input);
    else
        send_frame(peers[choice % PEERS], input, &sent);
    broker_step(broker, NULL, 0, 1000);

    size_t acknowledgements = count_acknowledgements(peers[choice % PEERS]);
    require(acknowledgements <= 1 && count_acknowledgements(peers[(choice + 1) % PEERS]) == 0);
    require(broker_log_read(&broker->log, &sequence, BUS_BATCH_SIZE, &logged) == TIERCE_OK);
    uint64_t count = count_sound_messages(logged.data, logged.size);
    if (stock || !acknowledgements)
        require(count == acknowledgements);
    else
        require(logged.size == sent.size &&
                (!count || memcmp(logged.data, sent.data, sent.size) == 0));
    base_buffer_free(&sent);
    base_buffer_free(&logged);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!broker)
        start();
    for (struct fuzz_input input = {(const char *)data, size}; input.size;)
        exchange(&input);

    /* Only the log's messages carry over to the next input. */
    broker_end_waits(broker);
    for (size_t i = 0; i < PEERS; i++)
        require(count_acknowledgements(peers[i]) == 0);
    while (broker->relay_count)
        broker_log_drop_lease(&broker->log, broker->relays[--broker->relay_count].lease.relay);
    return 0;
}
