#include "core/bytes.h"

#include <ctype.h>
#include <stdio.h>

struct bytes bytes_trim(struct bytes bytes)
{
    while (bytes.size && isspace(bytes.data[0]))
        bytes = bytes_at(bytes.data + 1, bytes.size - 1);
    while (bytes.size && isspace(bytes.data[bytes.size - 1]))
        bytes.size--;
    return bytes;
}

struct printable bytes_printable(struct bytes bytes)
{
    struct printable out = {{0}};
    size_t used = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        if (used + sizeof "\\xff..." > sizeof out.text) {
            memcpy(out.text + used, "...", sizeof "...");
            break;
        }
        if (byte >= ' ' && byte <= '~')
            out.text[used++] = (char)byte;
        else
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "\\x%02x", byte);
    }
    return out;
}
