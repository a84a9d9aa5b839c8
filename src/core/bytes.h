/* Borrowed byte strings, and a bounds-checked reader of big-endian data. */
#ifndef DELAYD_CORE_BYTES_H
#define DELAYD_CORE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* `data` is NULL for a value that is absent, as opposed to empty. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

static inline struct bytes bytes_at(const void *data, size_t size)
{
    return (struct bytes){data, size};
}

static inline struct bytes bytes_of(const char *text)
{
    return bytes_at(text, strlen(text));
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool bytes_are(struct bytes bytes, const char *text)
{
    return bytes_equal(bytes, bytes_of(text));
}

static inline bool bytes_start_with(struct bytes bytes, const char *prefix)
{
    size_t size = strlen(prefix);
    return bytes.size >= size && bytes_are(bytes_at(bytes.data, size), prefix);
}

/* Without leading and trailing white space. */
struct bytes bytes_trim(struct bytes bytes);

struct printable {
    char text[260];
};

/* Printable ASCII for an error or a log line: other bytes become \xNN, and long input is cut. */
struct printable bytes_printable(struct bytes bytes);

/* A read past the end gives zero or nothing and sets `failed`, so one check at the end will do. */
struct reader {
    struct bytes rest;
    bool failed;
};

static inline struct reader reader_of(struct bytes bytes)
{
    return (struct reader){bytes, false};
}

static inline struct bytes reader_take(struct reader *reader, size_t size)
{
    if (size > reader->rest.size || !reader->rest.data) {
        reader->failed |= size > 0;
        reader->rest.size = 0;
        return bytes_at(reader->rest.data, 0);
    }
    struct bytes taken = bytes_at(reader->rest.data, size);
    reader->rest = bytes_at(taken.data + size, reader->rest.size - size);
    return taken;
}

/* An unsigned number of `width` bytes. */
static inline uint64_t reader_number(struct reader *reader, size_t width)
{
    struct bytes taken = reader_take(reader, width);
    uint64_t number = 0;
    for (size_t i = 0; i < taken.size; i++)
        number = number << 8 | taken.data[i];
    return number;
}

/* Bytes that follow their length, a number of `width` bytes. */
static inline struct bytes reader_sized(struct reader *reader, size_t width)
{
    return reader_take(reader, reader_number(reader, width));
}

#endif
