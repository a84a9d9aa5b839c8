/* Byte strings in JSON. Text is UTF-8 with no NUL, which jsonb and many parsers refuse; other
 * bytes are written as {"$base64": "..."}. Errors begin "must be". */
#ifndef DELAYD_CORE_TEXT_H
#define DELAYD_CORE_TEXT_H

#include <jansson.h>

#include "core/buffer.h"
#include "core/error.h"

#define TEXT_BASE64_KEY "$base64"

/* Appends a JSON string. False, having appended nothing, if the bytes are not text. */
bool text_write_string(struct bytes bytes, struct buffer *out);

/* Appends a JSON string of base64. */
void text_write_base64(struct bytes bytes, struct buffer *out);

/* Appends whichever of the two forms fits. */
void text_write(struct bytes bytes, struct buffer *out);

/* Each appends the bytes that the value stands for. */
bool text_read_base64(const json_t *value, struct buffer *out, struct error *error);
bool text_read(const json_t *value, struct buffer *out, struct error *error);

/* As text_read(), for what must fit an AMQP short string. */
bool text_read_short(const json_t *value, struct buffer *out, struct error *error);

/* Borrowed from a JSON string; absent for any other value. */
struct bytes text_of(const json_t *value);

/* Refuses a value of the wrong type: "must be <wanted>, not a number". */
void text_format_refusal(const json_t *value, const char *wanted, struct error *error);
#define text_refuse(...) (text_format_refusal(__VA_ARGS__), false)

struct bytes text_without_byte_order_mark(struct bytes text);

/* What jansson found wrong, fit for a log line. */
struct printable text_syntax_problem(const json_error_t *problem);

#endif
