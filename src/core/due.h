/* Delays and due times in any form that a producer may give them. Fractions round up. */
#ifndef DELAYD_CORE_DUE_H
#define DELAYD_CORE_DUE_H

#include "core/error.h"
#include "core/field.h"

/* Beyond any delay or date that is allowed, yet safe to add. Larger numbers read as this. */
#define DUE_LIMIT_MS (INT64_C(1) << 53)

/* A number of any type, or text that spells one. The error names the field. */
bool due_read_number(struct field field, int64_t *number, struct error *error);

/* Epoch milliseconds as above, an AMQP timestamp, or RFC 3339 text. */
bool due_read_time(struct field field, int64_t *time_ms, struct error *error);

/* RFC 3339, with an offset. */
bool due_parse_date(struct bytes text, int64_t *time_ms);

#endif
