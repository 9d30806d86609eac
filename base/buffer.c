#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *base_buffer_extend(struct base_buffer *buffer, size_t size)
{
    if (buffer->failed)
        return NULL;
    size_t needed = buffer->size + size + 1;
    if (needed > buffer->capacity) {
        size_t capacity = needed > 2 * buffer->capacity ? needed + 64 : 2 * buffer->capacity;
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
