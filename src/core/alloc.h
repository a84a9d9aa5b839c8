/* Allocation that ends the process on failure. All state is durable, so a restart is safe. */
#ifndef DELAYD_CORE_ALLOC_H
#define DELAYD_CORE_ALLOC_H

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#define NEVER_NULL __attribute__((returns_nonnull))

/* Passes on what a library allocated, or ends the process if that is NULL. */
NEVER_NULL void *allocated(void *memory);

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *memory, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL PRINTF_LIKE(1, 2) char *xasprintf(const char *format, ...);

#endif
