#include "base/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"

char *base_buffer_extend(struct base_buffer *buffer, size_t size)
{
    if (buffer->failed)
        return NULL;
    size_t needed = buffer->size + size + 1;
    if (needed > buffer->capacity) {
        size_t capacity = base_max(base_round_up(needed, BASE_BUFFER_GRAIN), 2 * buffer->capacity);
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    char *added = buffer->data + buffer->size;
    buffer->size += size;
    added[size] = '\0';
    return added;
}

bool base_buffer_append(struct base_buffer *buffer, const void *data, size_t size)
{
    char *added = base_buffer_extend(buffer, size);
    if (added && size)
        memcpy(added, data, size);
    return added != NULL;
}

bool base_buffer_printf(struct base_buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *added = base_buffer_extend(buffer, size);
    if (!added)
        return false;
    va_start(args, format);
    vsnprintf(added, size + 1, format, args);
    va_end(args);
    return true;
}

int base_buffer_read(struct base_buffer *buffer, int fd, size_t limit)
{
    char piece[16384];
    for (ssize_t size = 1; size > 0 && buffer->size <= limit;) {
        size = TEMP_FAILURE_RETRY(read(fd, piece, sizeof piece));
        if (size < 0)
            return errno;
        if (!base_buffer_append(buffer, piece, (size_t)size))
            return ENOMEM;
    }
    return 0;
}

int base_buffer_read_file(struct base_buffer *buffer, const char *path, size_t limit)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int error = base_buffer_read(buffer, fd, limit);
    close(fd);
    return error;
}

void base_buffer_reset(struct base_buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
    if (buffer->data)
        buffer->data[0] = '\0';
}

void base_buffer_free(struct base_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct base_buffer){0};
}
