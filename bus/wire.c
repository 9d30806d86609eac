/* Encodes and decodes frames and messages. No state. */
#include "bus/wire.h"

#include <endian.h>
#include <string.h>

#include "base/hash.h"
#include "base/status.h"

enum {
    MAGIC = 'T',
    CHECKSUM_AT = 3,
    WORD_SIZE = 8,
    HEADER_SIZE = CHECKSUM_AT + WORD_SIZE
};

static const size_t words_size[BUS_FRAME_TYPES] = {
    [BUS_FRAME_ACK] = sizeof(struct bus_position),
    [BUS_FRAME_PING] = sizeof(struct bus_ping),
    [BUS_FRAME_PONG] = sizeof(struct bus_feed),
    [BUS_FRAME_FEED] = offsetof(struct bus_feed, lost),
    [BUS_FRAME_CONFIRM] = sizeof(struct bus_wait),
    [BUS_FRAME_VERDICT] = sizeof(struct bus_wait),
    [BUS_FRAME_REFUSAL] = sizeof(struct bus_refusal),
};

static void put_word(char *at, uint64_t word)
{
    word = htole64(word);
    memcpy(at, &word, sizeof word);
}

static uint64_t get_word(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

/* A faulty proxy can splice two frames into one of a plausible size. */
static uint64_t checksum(const char *data, size_t size)
{
    return base_hash(data + HEADER_SIZE, size - HEADER_SIZE, (unsigned char)data[2]);
}

size_t bus_wire_size(const struct bus_frame *frame)
{
    return HEADER_SIZE + words_size[frame->type] + frame->payload_size;
}

void bus_wire_encode(const struct bus_frame *frame, char *out)
{
    out[0] = MAGIC;
    out[1] = BUS_WIRE_VERSION;
    out[2] = (char)frame->type;
    char *at = out + HEADER_SIZE;
    for (size_t i = 0; i < words_size[frame->type] / WORD_SIZE; i++, at += WORD_SIZE)
        put_word(at, frame->words[i]);
    if (frame->payload_size)
        memcpy(at, frame->payload, frame->payload_size);
    put_word(out + CHECKSUM_AT, checksum(out, bus_wire_size(frame)));
}

bool bus_wire_is_frame(const char *data, size_t size)
{
    return size >= HEADER_SIZE && data[0] == MAGIC;
}

tierce_status bus_wire_decode(const char *data, size_t size, struct bus_frame *frame)
{
    if (!bus_wire_is_frame(data, size))
        return base_fail(TIERCE_INVALID, "this is not a frame of Tierce's bus");
    if (data[1] != BUS_WIRE_VERSION)
        return base_fail(TIERCE_INVALID,
                         "the peer speaks version %d of the bus's protocol, not %d; upgrade one",
                         (unsigned char)data[1], BUS_WIRE_VERSION);
    unsigned char type = (unsigned char)data[2];
    if (type >= BUS_FRAME_TYPES || size < HEADER_SIZE + words_size[type] ||
        get_word(data + CHECKSUM_AT) != checksum(data, size))
        return base_fail(TIERCE_INVALID, "a frame was damaged on its way");

    *frame = (struct bus_frame){.type = type};
    const char *at = data + HEADER_SIZE;
    for (size_t i = 0; i < words_size[type] / WORD_SIZE; i++, at += WORD_SIZE)
        frame->words[i] = get_word(at);
    frame->payload = at;
    frame->payload_size = (size_t)(data + size - at);
    return TIERCE_OK;
}

tierce_status bus_wire_check_message(const struct bus_message *message)
{
    if (message->kind > BUS_CLEAR || message->name_size == 0)
        return base_fail(TIERCE_INVALID, "a message needs a known kind, and a topic or a cache");
    if (message->name_size > BASE_MAX_TOPIC_SIZE || message->body_size > BASE_MAX_EVENT_SIZE)
        return base_fail(
            TIERCE_TOO_LARGE, "a topic may have %d bytes and an event %d, not %zu and %zu",
            BASE_MAX_TOPIC_SIZE, BASE_MAX_EVENT_SIZE, message->name_size, message->body_size);
    return TIERCE_OK;
}

bool bus_wire_pack(struct base_buffer *payload, const struct bus_message *message)
{
    char *at =
        base_buffer_extend(payload, BUS_MESSAGE_OVERHEAD + message->name_size + message->body_size);
    if (!at) {
        payload->failed = false;
        return false;
    }
    uint32_t body_size = htole32((uint32_t)message->body_size);
    at[0] = (char)message->kind;
    at[1] = (char)message->name_size;
    memcpy(at + 2, &body_size, sizeof body_size);
    put_word(at + 6, message->host);
    memcpy(at + BUS_MESSAGE_OVERHEAD, message->name, message->name_size);
    if (message->body_size)
        memcpy(at + BUS_MESSAGE_OVERHEAD + message->name_size, message->body, message->body_size);
    return true;
}

bool bus_wire_unpack(const char **at, const char *end, struct bus_message *message)
{
    const char *header = *at;
    if (end - header < BUS_MESSAGE_OVERHEAD)
        return false;
    uint32_t body_size;
    memcpy(&body_size, header + 2, sizeof body_size);
    message->kind = (unsigned char)header[0];
    message->name_size = (unsigned char)header[1];
    message->body_size = le32toh(body_size);
    message->host = get_word(header + 6);
    message->name = header + BUS_MESSAGE_OVERHEAD;
    if (bus_wire_check_message(message) != TIERCE_OK ||
        message->name_size + message->body_size > (size_t)(end - message->name))
        return false;
    message->body = message->name + message->name_size;
    *at = message->body + message->body_size;
    return true;
}
