#include "core/buffer.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    SPARE_BYTES = 128
};

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_reserve(struct buffer *buffer, size_t more)
{
    if (buffer->data && more <= buffer->capacity - buffer->size)
        return;
    size_t needed = buffer->size + more + SPARE_BYTES;
    buffer->capacity = needed > 2 * buffer->capacity ? needed : 2 * buffer->capacity;
    buffer->data = xreallocarray(buffer->data, buffer->capacity, 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    size_t size = 0;
    /* Most text fits in the spare room, and is formatted only once. */
    do {
        buffer_reserve(buffer, size + 1);
        va_start(arguments, format);
        size = (size_t)vsnprintf((char *)buffer->data + buffer->size,
                                 buffer->capacity - buffer->size, format, arguments);
        va_end(arguments);
    } while (size >= buffer->capacity - buffer->size);
    buffer->size += size;
}
