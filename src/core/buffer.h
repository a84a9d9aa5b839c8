/* A growing run of bytes that owns its memory. All zeros is an empty buffer. */
#ifndef DELAYD_CORE_BUFFER_H
#define DELAYD_CORE_BUFFER_H

#include "core/alloc.h"
#include "core/bytes.h"

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

void buffer_free(struct buffer *buffer);
void buffer_reserve(struct buffer *buffer, size_t more);

/* Appends text. A NUL follows it but is not counted, so `data` is then a C string. */
PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* Valid until the buffer next changes. */
static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return buffer->data ? bytes_at(buffer->data, buffer->size) : bytes_of("");
}

/* Appends `size` bytes for the caller to fill. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!buffer->data || size > buffer->capacity - buffer->size)
        buffer_reserve(buffer, size);
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

static inline void buffer_add(struct buffer *buffer, struct bytes bytes)
{
    if (bytes.size)
        memcpy(buffer_extend(buffer, bytes.size), bytes.data, bytes.size);
}

/* Overwrites `width` bytes at `offset` with a big-endian number. */
static inline void buffer_set_number(struct buffer *buffer, size_t offset, uint64_t number,
                                     size_t width)
{
    uint8_t *start = buffer->data + offset;
    for (size_t i = 0; i < width; i++)
        start[i] = (uint8_t)(number >> (8 * (width - 1 - i)));
}

static inline void buffer_add_number(struct buffer *buffer, uint64_t number, size_t width)
{
    buffer_extend(buffer, width);
    buffer_set_number(buffer, buffer->size - width, number, width);
}

/* Appends the length, as a number of `width` bytes, and then the bytes. */
static inline void buffer_add_sized(struct buffer *buffer, struct bytes bytes, size_t width)
{
    buffer_add_number(buffer, bytes.size, width);
    buffer_add(buffer, bytes);
}

/* Leaves room for a four-byte length, which buffer_end_sized() fills in. */
static inline size_t buffer_begin_sized(struct buffer *buffer)
{
    buffer_add_number(buffer, 0, 4);
    return buffer->size;
}

static inline void buffer_end_sized(struct buffer *buffer, size_t begun)
{
    buffer_set_number(buffer, begun - 4, buffer->size - begun, 4);
}

#endif
