/* Growable bytes. Starts as {0}; NUL-terminated once anything has been written. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    BASE_BUFFER_GRAIN = 128 /* Every capacity is a multiple of it. */
};

struct base_buffer {
    char *data;
    size_t size, capacity;
    bool failed; /* An allocation failed. Sticky, so that a run of writes needs one check. */
};

/* Adds `size` bytes for the caller to fill, and returns them, or NULL. */
char *base_buffer_extend(struct base_buffer *buffer, size_t size);
bool base_buffer_append(struct base_buffer *buffer, const void *data, size_t size);
__attribute__((format(printf, 2, 3))) bool base_buffer_printf(struct base_buffer *buffer,
                                                              const char *format, ...);

/* Appends all that is left to read, but stops soon after the buffer passes `limit` bytes. Returns
 * zero or an errno. */
int base_buffer_read(struct base_buffer *buffer, int fd, size_t limit);
int base_buffer_read_file(struct base_buffer *buffer, const char *path, size_t limit);

/* Empties it and forgets a failure, but keeps the memory. */
void base_buffer_reset(struct base_buffer *buffer);
void base_buffer_free(struct base_buffer *buffer);
