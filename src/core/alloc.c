#include "core/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *allocated(void *memory)
{
    if (!memory) {
        fputs("out of memory\n", stderr);
        _Exit(EXIT_FAILURE);
    }
    return memory;
}

void *xmalloc(size_t size)
{
    return allocated(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return allocated(calloc(count ? count : 1, size));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
    return allocated(reallocarray(memory, count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return allocated(strdup(text));
}

char *xasprintf(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(size < 0 ? NULL : text);
}
