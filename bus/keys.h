/* Files of CURVE keys. A line is a label, a space and a key in Z85; what follows another space is
 * a comment, as is a line that starts with '#'. The label keeps a secret key from being handed out
 * as a public one. */
#pragma once

#include "base/buffer.h"
#include "tierce.h"

#define BUS_PUBLIC_LABEL "tierce-public-1"
#define BUS_SECRET_LABEL "tierce-secret-1"

enum {
    BUS_KEY_SIZE = 32,
    BUS_KEY_TEXT_SIZE = 40
};

/* Appends the file's keys, of which there must be some, BUS_KEY_SIZE bytes each. No error quotes
 * the file's text. */
tierce_status bus_keys_read(const char *path, const char *label, struct base_buffer *keys);

/* For a file of one key. */
tierce_status bus_key_read(const char *path, const char *label, uint8_t key[BUS_KEY_SIZE]);
