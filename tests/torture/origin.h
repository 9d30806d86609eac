/* The origin, whose loads can be slow or fail, and the values that it and puts make. A value says
 * where it came from, so that a reader can judge it on sight. */
#pragma once

#include "tests/torture/world.h"

enum {
    LARGEST_VALUE = 70000
};

struct stamp {
    uint32_t version; /* the origin's as it was read, or the put's own */
    uint32_t size, made_ms;
    pid_t pid;
    uint8_t host, cache, key;
    bool put;
};

/* With `put_version` zero, reads the origin. Returns the size written to `data`. */
size_t origin_make_value(unsigned cache, unsigned key, uint64_t put_version, char *data);

/* False unless the bytes are a whole value made on this host for this key. */
bool origin_read_stamp(unsigned cache, unsigned key, const char *data, size_t size,
                       struct stamp *stamp);

/* Now and then takes its time, inviting the host's other threads to change and read the key. */
void origin_dawdle(unsigned cache, unsigned key);

unsigned origin_key_number(tierce_key key);

/* Their `arg` is the cache's plan. */
tierce_status origin_load(void *arg, const void *key, size_t key_size, tierce_reply *reply);
tierce_status origin_load_many(void *arg, const tierce_key *keys, tierce_reply *const *replies,
                               size_t count);
