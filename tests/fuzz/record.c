/* The input is an entry as L2 might hold it, and then the sizes of a record to store. */
#include "l2/record.h"

#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

static const uint64_t id = UINT64_C(0x0123456789abcdef);

/* What is encoded decodes to the same, but not under another id, cut short or with a bit flipped.
 */
static char *encode_and_check(struct l2_entry *entry, size_t flipped)
{
    unsigned char *bytes = malloc(entry->size);
    require(bytes && entry->size <= L2_PIECE_SIZE);
    l2_entry_encode(id, entry, (char *)bytes);
    struct l2_entry read;
    require(l2_entry_decode(id, bytes, entry->size, &read));
    require(memcmp(&read.terms, &entry->terms, sizeof read.terms) == 0);
    require(l2_entry_digest(id, &read) == l2_entry_digest(id, entry));
    for (size_t i = 0; i < L2_PARTS; i++) {
        const struct l2_part *a = &read.parts[i], *b = &entry->parts[i];
        require(a->size == b->size && a->chunked == b->chunked);
        require(a->chunked ? a->chunks_checksum == b->chunks_checksum
                           : memcmp(a->bytes, b->bytes, a->size) == 0);
    }
    require(!l2_entry_decode(id + 2, bytes, entry->size, &read));
    require(!l2_entry_parse(bytes, entry->size - 1, &read));
    unsigned char *victim = &bytes[flipped / 8 % entry->size], kept = *victim;
    *victim ^= 1U << flipped % 8;
    require(!l2_entry_decode(id, bytes, entry->size, &read));
    *victim = kept;
    return (char *)bytes;
}

static void check_stored(const uint8_t *data, size_t size)
{
    struct l2_entry entry;
    if (!l2_entry_parse(data, size, &entry))
        return;
    require(entry.size == size);
    char *again = encode_and_check(&entry, entry.checksum);
    size_t skipped = sizeof entry.checksum;
    require(memcmp(again + skipped, data + skipped, size - skipped) == 0);
    free(again);
}

static void check_planned(struct fuzz_input input)
{
    static char filler[L2_PIECE_SIZE]; /* A larger part is chunked, and so is not read. */
    memcpy(filler, input.data, input.size < sizeof filler ? input.size : sizeof filler);
    struct l2_record record = {.key = filler, .tags = filler, .data = filler};
    record.key_size = fuzz_take_number(&input, 2);
    record.tags_size = fuzz_take_number(&input, 3);
    record.size = fuzz_take_number(&input, 4);
    struct l2_entry entry;
    bool within_limits = record.key_size <= TIERCE_MAX_KEY_SIZE &&
                         record.tags_size <= (size_t)TIERCE_MAX_TAGS * (TIERCE_MAX_TAG_SIZE + 1) &&
                         record.size <= TIERCE_MAX_VALUE_SIZE;
    require(l2_entry_plan(&record, &entry) == within_limits);
    if (within_limits)
        free(encode_and_check(&entry, fuzz_take_number(&input, 2)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_stored(data, size);
    check_planned((struct fuzz_input){(const char *)data, size});
    return 0;
}
