/* Encodes and decodes stored entries. No state and no locks. */
#include "l2/record.h"

#include <assert.h>
#include <string.h>

#include "base/hash.h"

enum {
    WORD = sizeof(uint64_t),
    HEADER_SIZE = WORD + sizeof(struct l2_terms) + WORD + L2_PARTS * sizeof(uint32_t),
    REFERENCE_SIZE = 2 * WORD,
    CHUNKED = 1 << 30 /* in a stored size */
};

static_assert(HEADER_SIZE == 92, "a new layout needs a new L2_FORMAT_VERSION");

static const size_t max_sizes[L2_PARTS] = {
    [L2_KEY] = TIERCE_MAX_KEY_SIZE,
    [L2_TAGS] = (size_t)TIERCE_MAX_TAGS * (TIERCE_MAX_TAG_SIZE + 1),
    [L2_VALUE] = TIERCE_MAX_VALUE_SIZE,
};

static char *put(char *out, const void *field, size_t size)
{
    memcpy(out, field, size);
    return out + size;
}

static const char *take(const char *in, void *field, size_t size)
{
    memcpy(field, in, size);
    return in + size;
}

static size_t size_in_entry(const struct l2_part *part)
{
    return part->chunked ? REFERENCE_SIZE : part->size;
}

static uint64_t checksum(uint64_t id, const char *bytes, size_t size)
{
    return base_hash(bytes + WORD, size - WORD, id);
}

bool l2_entry_plan(const struct l2_record *record, struct l2_entry *entry)
{
    *entry = (struct l2_entry){.terms = record->terms,
                               .parts = {{record->key_size, record->key},
                                         {record->tags_size, record->tags},
                                         {record->size, record->data}},
                               .size = HEADER_SIZE};
    for (size_t i = 0; i < L2_PARTS; i++) {
        struct l2_part *part = &entry->parts[i];
        if (part->size > max_sizes[i])
            return false;
        size_t for_later_parts = (L2_PARTS - 1 - i) * REFERENCE_SIZE;
        part->chunked = entry->size + part->size + for_later_parts > L2_PIECE_SIZE;
        entry->size += size_in_entry(part);
    }
    return true;
}

void l2_entry_encode(uint64_t id, struct l2_entry *entry, char *out)
{
    char *at = put(out + WORD, &entry->terms, sizeof entry->terms);
    at = put(at, &entry->written, WORD);
    for (size_t i = 0; i < L2_PARTS; i++) {
        uint32_t size = (uint32_t)entry->parts[i].size | (entry->parts[i].chunked ? CHUNKED : 0);
        at = put(at, &size, sizeof size);
    }
    for (size_t i = 0; i < L2_PARTS; i++) {
        const struct l2_part *part = &entry->parts[i];
        if (part->chunked)
            at = put(put(at, &part->first_chunk, WORD), &part->chunks_checksum, WORD);
        else if (part->size)
            at = put(at, part->bytes, part->size);
    }
    entry->checksum = checksum(id, out, entry->size);
    put(out, &entry->checksum, WORD);
}

bool l2_entry_parse(const void *bytes, size_t size, struct l2_entry *entry)
{
    if (size < HEADER_SIZE || size > L2_PIECE_SIZE)
        return false;
    const char *header = take(bytes, &entry->checksum, WORD);
    header = take(header, &entry->terms, sizeof entry->terms);
    header = take(header, &entry->written, WORD);
    entry->size = HEADER_SIZE;
    for (size_t i = 0; i < L2_PARTS; i++) {
        uint32_t stored;
        header = take(header, &stored, sizeof stored);
        struct l2_part *part = &entry->parts[i];
        const char *body = (const char *)bytes + entry->size;
        *part = (struct l2_part){stored & ~(uint32_t)CHUNKED, body, stored & CHUNKED};
        entry->size += size_in_entry(part);
        if (part->size > max_sizes[i] || entry->size > size)
            return false;
        if (part->chunked)
            take(take(body, &part->first_chunk, WORD), &part->chunks_checksum, WORD);
    }
    return entry->size == size;
}

bool l2_entry_decode(uint64_t id, const void *bytes, size_t size, struct l2_entry *entry)
{
    return l2_entry_parse(bytes, size, entry) && entry->checksum == checksum(id, bytes, size);
}

uint64_t l2_entry_digest(uint64_t id, const struct l2_entry *entry)
{
    uint64_t words[2 * L2_PARTS];
    for (size_t i = 0; i < L2_PARTS; i++) {
        words[2 * i] = entry->parts[i].size;
        words[2 * i + 1] = entry->parts[i].first_chunk;
    }
    return base_hash(words, sizeof words, id ^ entry->checksum);
}
