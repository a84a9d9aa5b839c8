/* A message as a JSON record: the form that batches, SQL, delayctl and imports share.
 * docs/records.md describes it. */
#ifndef DELAYD_CORE_RECORD_H
#define DELAYD_CORE_RECORD_H

#include <jansson.h>

#include "core/buffer.h"
#include "core/error.h"
#include "core/message.h"

/* How jansson is to read anything that holds a record. */
#define RECORD_JSON_FLAGS (JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY)

/* The JSON object in `text`, such as one line of a file, which may begin with a byte order mark.
 * The caller owns it. NULL on error. */
json_t *record_parse(struct bytes text, struct error *error);

/* A message with only a routing key, properties and a body; release it with free(). Nothing is
 * added: what the record leaves out is absent or empty. `other_keys` ends with NULL, or is NULL,
 * and names the keys that the caller reads itself. Any other unknown key is an error. */
struct message *record_to_message(const json_t *record, const char *const *other_keys,
                                  struct error *error);

/* The record of a message's routing key, properties and body. The caller owns it. */
NEVER_NULL json_t *record_from_message(const struct message *message);

/* Appends the same record as JSON text on one line. */
void record_write(const struct message *message, struct buffer *out);

/* Any bytes, such as a key: a JSON string where they are text, else {"$base64": "..."}. */
NEVER_NULL json_t *record_from_text(struct bytes text);

/* Appends the bytes that such a value stands for. The error begins "must be", for the caller to
 * put a name before it. */
bool record_read_text(const json_t *value, struct buffer *out, struct error *error);

/* Appends the encoded properties for a record's `headers` and `properties`, each given as JSON
 * text or absent. The message is persistent unless they say otherwise. */
bool record_encode_properties(struct bytes headers, struct bytes properties, struct buffer *out,
                              struct error *error);

#endif
