/* Questions about a whole AMQP field table. */
#ifndef DELAYD_CORE_TABLE_H
#define DELAYD_CORE_TABLE_H

#include "core/field.h"

/* Whether it is well formed at every depth. It does not recurse. */
bool table_is_valid(struct bytes table);

/* The names of a table's fields, sorted, so that a huge table does not cost quadratic time.
 * They point into the table. All zeros is empty, and the memory is reused by each read. */
struct table_names {
    struct bytes *names;
    size_t count;
    size_t capacity;
};

void table_names_read(struct table_names *names, struct bytes table);
bool table_names_have(const struct table_names *names, struct bytes name);
bool table_names_repeat(const struct table_names *names);
void table_names_free(struct table_names *names);

#endif
