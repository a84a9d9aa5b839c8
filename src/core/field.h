/* AMQP field tables as raw bytes. Values are skipped by length, so depth costs nothing. */
#ifndef DELAYD_CORE_FIELD_H
#define DELAYD_CORE_FIELD_H

#include "core/buffer.h"

/* Everything points into the table that was read. `type` is 0 for no field. */
struct field {
    char type;
    struct bytes name;
    struct bytes value; /* without its length */
    struct bytes whole; /* as it is encoded, name included */
};

/* False at the end, and for a malformed table, which also sets the reader's `failed`. */
bool field_next(struct reader *table, struct field *field);
bool field_next_item(struct reader *array, struct field *item);

/* The first field of that name. */
struct field field_find(struct bytes table, const char *name);

/* The bytes of a string or byte array; absent for any other type. */
struct bytes field_text(struct field field);

/* False for any type but an integer. */
bool field_integer(struct field field, int64_t *integer);

/* The size of a type's values: -1 where they carry their length, -2 for an unknown type. */
int field_width(char type);
const char *field_type_name(char type);

/* Appends a name and a type; the value must follow. */
void field_begin(struct buffer *table, struct bytes name, char type);
void field_add_text(struct buffer *table, const char *name, struct bytes text);

/* Signed, in 32 bits where it fits. */
void field_add_integer(struct buffer *table, const char *name, int64_t integer);
void field_add_long(struct buffer *table, const char *name, int64_t integer);
void field_add_boolean(struct buffer *table, const char *name, bool value);

#endif
