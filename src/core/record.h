/* A message as a JSON record: the form that batches, SQL, delayctl and imports share. */
#ifndef DELAYD_CORE_RECORD_H
#define DELAYD_CORE_RECORD_H

#include "core/buffer.h"
#include "core/error.h"
#include "core/message.h"

/* Appends the encoded properties for a record's `headers` and `properties`, each given as JSON
 * text or absent. The message is persistent unless they say otherwise. */
bool record_encode_properties(struct bytes headers, struct bytes properties, struct buffer *out,
                              struct error *error);

#endif
