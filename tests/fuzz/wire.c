/* The input is a frame as it might arrive. Whatever is accepted must encode to the same bytes. */
#include "bus/wire.h"

#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

static void check_messages(const char *payload, size_t size)
{
    struct base_buffer packed = {0};
    struct bus_message message;
    const char *at = payload;
    while (bus_wire_unpack(&at, payload + size, &message))
        require(bus_wire_check_message(&message) == TIERCE_OK && bus_wire_pack(&packed, &message));
    require(packed.size == (size_t)(at - payload) && packed.size <= size);
    require(!packed.size || memcmp(packed.data, payload, packed.size) == 0);
    base_buffer_free(&packed);
}

static bool check_frame(const char *bytes, size_t size)
{
    struct bus_frame frame;
    if (bus_wire_decode(bytes, size, &frame) != TIERCE_OK)
        return false;
    char *again = malloc(size);
    require(again && bus_wire_size(&frame) == size);
    bus_wire_encode(&frame, again);
    require(memcmp(again, bytes, size) == 0);
    free(again);
    check_messages(frame.payload, frame.payload_size);
    return true;
}

/* No mutation would hit on a checksum, so the input also serves as the fields of a sound frame. */
static void check_sound_frame(struct fuzz_input input)
{
    struct bus_frame frame = {fuzz_take_number(&input, 1) % BUS_FRAME_TYPES};
    size_t flipped = fuzz_take_number(&input, 2);
    memcpy(frame.words, input.data,
           input.size < sizeof frame.words ? input.size : sizeof frame.words);
    frame.payload = input.data;
    frame.payload_size = input.size;
    size_t size = bus_wire_size(&frame);
    unsigned char *bytes = malloc(size);
    require(bytes);
    bus_wire_encode(&frame, (char *)bytes);
    require(check_frame((char *)bytes, size) && !check_frame((char *)bytes, size - 1));
    bytes[flipped / 8 % size] ^= 1U << flipped % 8;
    require(!check_frame((char *)bytes, size));
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_frame((const char *)data, size);
    check_messages((const char *)data, size);
    check_sound_frame((struct fuzz_input){(const char *)data, size});
    return 0;
}
