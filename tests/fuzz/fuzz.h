/* What every fuzz target shares. Beyond not crashing, each asserts what its callers rely on. */
#ifndef DELAYD_TESTS_FUZZ_H
#define DELAYD_TESTS_FUZZ_H

#undef NDEBUG
#include <assert.h>

#include "core/error.h"
#include "core/message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline bool same_content(const struct message *a, const struct message *b)
{
    return bytes_equal(a->routing_key, b->routing_key) &&
           bytes_equal(a->properties, b->properties) && bytes_equal(a->body, b->body);
}

/* An error goes to logs, terminals and a text column, whatever input it quotes. */
static inline bool is_presentable(const struct error *error)
{
    for (const char *letter = error->text; *letter; letter++)
        if (*letter < ' ' || *letter > '~')
            return false;
    return error->text[0] != '\0';
}

#endif
