/* A batch is a JSON array of records in the body of one message. */
#ifndef DELAYD_CORE_BATCH_H
#define DELAYD_CORE_BATCH_H

#include "core/buffer.h"
#include "core/error.h"
#include "core/message.h"

#define BATCH_CONTENT_TYPE "application/vnd.delayd.batch+json"

enum {
    BATCH_BYTES = 1024 * 1024,
    BATCH_RECORDS = 10000,
    BATCH_EXPANDED_BYTES = 16 * 1024 * 1024 /* the records' cost, with what they inherit */
};

/* Whether a content type, in any letter case and with any parameters, is that of a batch. */
bool batch_has_type(struct bytes content_type);

/* Fills the empty list `records` with messages that have only a routing key, properties and a
 * body. On error it stays empty, and the error gives the position. */
bool batch_split(const struct message *batch, struct message_list *records, struct error *error);

/* Appends a record to a body, which starts as an empty buffer. False, leaving the body as it was,
 * if it already has a record and would outgrow BATCH_BYTES. */
bool batch_add(struct buffer *body, struct bytes routing_key, struct bytes properties,
               struct bytes content);
void batch_end(struct buffer *body);

#endif
