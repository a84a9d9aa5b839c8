/* AMQP field values in JSON. A value that plain JSON would read back as another type is written
 * in a typed form, an object with one key, such as {"$int16": 5}. */
#ifndef DELAYD_CORE_VALUE_H
#define DELAYD_CORE_VALUE_H

#include <jansson.h>

#include "core/error.h"
#include "core/field.h"

#define VALUE_TABLE_KEY "$table"

enum {
    VALUE_WRITE_DEPTH = 16, /* keeps the JSON within the 64 levels that some parsers allow */
    VALUE_READ_DEPTH = 100
};

/* The key of a type's typed form, and the type of a key; NULL or 0 if there is none. */
const char *value_key_of_type(char type);
char value_type_of_key(struct bytes key);

/* Appends JSON. False, having appended part, for a table that is malformed or too deep. */
bool value_write_table(struct bytes table, struct buffer *out);

/* Appends an unsigned number of up to eight bytes. */
void value_write_unsigned(struct bytes number, struct buffer *out);

/* Appends the fields, without their total length. The error names the field. */
bool value_read_table(const json_t *table, struct buffer *out, struct error *error);

/* Appends a big-endian number of `width` bytes. The error begins "must be". */
bool value_read_unsigned(const json_t *value, size_t width, struct buffer *out,
                         struct error *error);

#endif
