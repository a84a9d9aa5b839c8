/* A message's properties as they are on the wire: the flags, then the values that are present. */
#ifndef DELAYD_CORE_PROPERTIES_H
#define DELAYD_CORE_PROPERTIES_H

#include "core/buffer.h"

enum property {
    PROPERTY_CONTENT_TYPE,
    PROPERTY_CONTENT_ENCODING,
    PROPERTY_HEADERS,
    PROPERTY_DELIVERY_MODE,
    PROPERTY_PRIORITY,
    PROPERTY_CORRELATION_ID,
    PROPERTY_REPLY_TO,
    PROPERTY_EXPIRATION,
    PROPERTY_MESSAGE_ID,
    PROPERTY_TIMESTAMP,
    PROPERTY_TYPE,
    PROPERTY_USER_ID,
    PROPERTY_APP_ID,
    PROPERTY_CLUSTER_ID,
    PROPERTY_COUNT
};

enum {
    SHORT_STRING_BYTES = 255
};

#define DELIVERY_PERSISTENT bytes_of("\2")

/* Borrowed values without their lengths; numbers are big-endian. An absent one has no data. */
struct properties {
    struct bytes values[PROPERTY_COUNT];
};

/* The size of a numeric property; 0 for text and the headers. */
size_t property_width(enum property property);

/* False if the bytes are malformed. The headers are not looked into. */
bool properties_decode(struct bytes encoded, struct properties *properties);

/* Appends. Text must fit SHORT_STRING_BYTES. */
void properties_encode(const struct properties *properties, struct buffer *out);

/* One property; absent too if the bytes are malformed. */
struct bytes properties_get(struct bytes encoded, enum property property);

#endif
