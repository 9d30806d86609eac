/* How a record is stored. Pure functions of bytes, in the machine's byte order.
 *
 *   entry:  checksum | terms | written | three sizes | key | tags | value
 *
 * A part that would take the entry past one page is cut into chunks, filed under consecutive ids.
 * The entry then holds, in its place, the first chunk's id and a checksum of the chunks. */
#pragma once

#include "l2/l2.h"

enum {
    L2_FORMAT_VERSION = 1,
    L2_PIECE_SIZE = 4080 /* the most in an entry or a chunk: what a 4 KiB page of LMDB holds */
};

enum {
    L2_KEY,
    L2_TAGS,
    L2_VALUE,
    L2_PARTS
};

struct l2_part {
    size_t size;
    const void *bytes;
    bool chunked;
    uint64_t first_chunk, chunks_checksum;
};

struct l2_entry {
    uint64_t checksum; /* of the id and the entry's other bytes */
    struct l2_terms terms;
    uint64_t written; /* recency's clock at the put */
    struct l2_part parts[L2_PARTS];
    size_t size; /* as stored, without chunks */
};

static inline size_t l2_part_chunks(const struct l2_part *part)
{
    return part->chunked ? (part->size + L2_PIECE_SIZE - 1) / L2_PIECE_SIZE : 0;
}

/* Decides which parts are chunked. False if a part is past the limits of tierce.h. */
bool l2_entry_plan(const struct l2_record *record, struct l2_entry *entry);

/* Writes entry->size bytes, and sets entry->checksum. */
void l2_entry_encode(uint64_t id, struct l2_entry *entry, char *out);

/* Takes any bytes, and is false unless they have an entry's shape. *entry points into them. */
bool l2_entry_parse(const void *bytes, size_t size, struct l2_entry *entry);

/* As l2_entry_parse, and the checksum must hold. */
bool l2_entry_decode(uint64_t id, const void *bytes, size_t size, struct l2_entry *entry);

/* Differs for each version of a record, and covers what its place in the file depends on. */
uint64_t l2_entry_digest(uint64_t id, const struct l2_entry *entry);
