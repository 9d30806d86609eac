/* The requests that every contestant replays. generate.c writes them beforehand, as a file of
 * blocks, so that a timed loop only walks memory. The Rust and Java peers read the same layout. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    WORKLOAD_BLOCK_SIZE = 32768,
    WORKLOAD_KEY_SIZE = 24, /* unless lengths are mixed */
    WORKLOAD_VALUE_SIZE = 100,
    WORKLOAD_MAX_VALUE_SIZE = 1 << 20
};

/* Followed by the key, padded to four bytes. The key's value starts with `id`, which lets every get
 * check what it copied out. */
struct request {
    uint32_t id;
    uint32_t sizes; /* the value's above the key's eight bits */
};

struct block {
    uint32_t count;
    uint32_t requests[WORKLOAD_BLOCK_SIZE / 4 - 1];
};

struct workload {
    const struct block *blocks;
    size_t count;
};

static inline const char *request_key(const struct request *request)
{
    return (const char *)(request + 1);
}

static inline size_t request_key_size(const struct request *request)
{
    return request->sizes & 255;
}

static inline size_t request_value_size(const struct request *request)
{
    return request->sizes >> 8;
}

static inline const struct request *request_first(const struct block *block)
{
    return (const struct request *)block->requests;
}

static inline const struct request *request_next(const struct request *request)
{
    return (const struct request *)(request_key(request) + ((request_key_size(request) + 3) & ~3U));
}

/* "user:0000000000012345:pr", in `size` bytes, at least 16. */
void workload_key(char *key, size_t size, uint32_t id);
uint32_t workload_id(const char *key);

/* Maps the file that the option names. */
struct workload workload_map(const char *option);
