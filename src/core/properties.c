#include "core/properties.h"

#include <assert.h>

enum {
    UNUSED_FLAGS = 3
};

static unsigned flag_of(enum property property)
{
    return 0x8000U >> property;
}

static size_t length_width(enum property property)
{
    return property == PROPERTY_HEADERS ? 4 : 1;
}

size_t property_width(enum property property)
{
    if (property == PROPERTY_DELIVERY_MODE || property == PROPERTY_PRIORITY)
        return 1;
    return property == PROPERTY_TIMESTAMP ? 8 : 0;
}

bool properties_decode(struct bytes encoded, struct properties *properties)
{
    struct reader reader = reader_of(encoded);
    uint64_t flags = reader_number(&reader, 2);
    for (enum property property = 0; property < PROPERTY_COUNT; property++) {
        struct bytes *value = &properties->values[property];
        if (!(flags & flag_of(property)))
            *value = (struct bytes){0};
        else if (property_width(property))
            *value = reader_take(&reader, property_width(property));
        else
            *value = reader_sized(&reader, length_width(property));
    }
    return !reader.failed && reader.rest.size == 0 && !(flags & UNUSED_FLAGS);
}

void properties_encode(const struct properties *properties, struct buffer *out)
{
    size_t start = out->size;
    unsigned flags = 0;
    buffer_add_number(out, 0, 2);
    for (enum property property = 0; property < PROPERTY_COUNT; property++) {
        struct bytes value = properties->values[property];
        if (!value.data)
            continue;
        assert(property == PROPERTY_HEADERS || value.size <= SHORT_STRING_BYTES);
        flags |= flag_of(property);
        if (property_width(property))
            buffer_add(out, value);
        else
            buffer_add_sized(out, value, length_width(property));
    }
    buffer_set_number(out, start, flags, 2);
}

struct bytes properties_get(struct bytes encoded, enum property property)
{
    struct properties properties;
    return properties_decode(encoded, &properties) ? properties.values[property]
                                                   : (struct bytes){0};
}
