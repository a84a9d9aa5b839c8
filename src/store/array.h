/* A one-dimensional array in PostgreSQL's binary format. */
#ifndef DELAYD_STORE_ARRAY_H
#define DELAYD_STORE_ARRAY_H

#include "core/buffer.h"

/* From PostgreSQL's catalogue, where they never change. */
enum type {
    TYPE_BYTEA = 17,
    TYPE_BIGINT = 20,
    TYPE_TEXT = 25,
    TYPE_BYTEA_ARRAY = 1001,
    TYPE_BIGINT_ARRAY = 1016
};

/* All zeros is empty. Free `encoded`. */
struct array {
    struct buffer encoded;
    size_t count;
};

void array_add_number(struct array *array, int64_t number);

/* Null if absent. */
void array_add_bytes(struct array *array, struct bytes bytes);

/* Completes `encoded`, and returns it. */
struct bytes array_end(struct array *array, enum type element);

#endif
