#include "store/array.h"

#include <endian.h>

enum {
    HEAD_BYTES = 20
};

#define NULL_LENGTH UINT32_MAX

static void leave_room_for_head(struct array *array)
{
    if (array->encoded.size == 0)
        buffer_extend(&array->encoded, HEAD_BYTES);
}

void array_add_bytes(struct array *array, struct bytes bytes)
{
    leave_room_for_head(array);
    array->count++;
    if (bytes.data)
        buffer_add_sized(&array->encoded, bytes, 4);
    else
        buffer_add_number(&array->encoded, NULL_LENGTH, 4);
}

void array_add_number(struct array *array, int64_t number)
{
    uint64_t encoded = htobe64((uint64_t)number);
    array_add_bytes(array, bytes_at(&encoded, sizeof encoded));
}

struct bytes array_end(struct array *array, enum type element)
{
    /* Dimensions, whether there may be nulls, the elements' type, their count, the first index. */
    const uint64_t head[] = {1, 1, element, array->count, 1};
    leave_room_for_head(array);
    for (size_t i = 0; i < COUNT_OF(head); i++)
        buffer_set_number(&array->encoded, 4 * i, head[i], 4);
    return buffer_bytes(&array->encoded);
}
