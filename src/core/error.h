/* The one error convention: return false, with the cause in words for whoever decides. */
#ifndef DELAYD_CORE_ERROR_H
#define DELAYD_CORE_ERROR_H

#include <stdbool.h>

#include "core/alloc.h"

struct error {
    char text[768];
};

/* An argument may be the error's own text, to put context before it. */
PRINTF_LIKE(2, 3) void error_format(struct error *error, const char *format, ...);

/* Always false, so that `return error_set(...)` reads well. */
#define error_set(...) (error_format(__VA_ARGS__), false)

#endif
