/* Headers and messages for the tests of the core. */
#ifndef DELAYD_TESTS_SAMPLES_H
#define DELAYD_TESTS_SAMPLES_H

#include "core/field.h"
#include "core/message.h"
#include "core/properties.h"
#include "support.h"

/* A string literal, NULs and all. */
#define LITERAL(text) bytes_at(text, sizeof(text) - 1)

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define assert_bytes(bytes, expected)                                                              \
    ck_assert_msg(strcmp(bytes_printable(bytes).text, expected) == 0, "got %s",                    \
                  bytes_printable(bytes).text)

/* A table from names and text values, ending with NULL. The caller frees it. */
struct buffer sample_headers(const char *const *pairs);

/* Appends an x-death header with one entry for each queue, ending with NULL. */
void sample_add_deaths(struct buffer *headers, const char *const *queues);

/* With routing key "rk" and body "body". Frees `headers`; the caller frees the message. */
struct message *sample_message(struct buffer headers, struct properties others);

/* The names of the headers in encoded properties, joined by spaces. */
struct printable sample_header_names(struct bytes properties);

#endif
