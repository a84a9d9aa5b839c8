#include "runtime/escape.h"

#include <jansson.h>

#include "core/buffer.h"

static bool is_utf8(const char *text)
{
    json_t *string = json_string(text);
    bool valid = string != NULL;
    json_decref(string);
    return valid;
}

/* U+0080 to U+009F, on which some terminals act. */
static bool starts_wide_control(const uint8_t *text)
{
    return text[0] == 0xc2 && text[1] >= 0x80 && text[1] <= 0x9f;
}

char *escape_text(const char *text)
{
    bool utf8 = is_utf8(text);
    struct buffer out = {0};
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if (starts_wide_control(at))
            buffer_printf(&out, "\\xc2\\x%02x", *++at);
        else if (*at < ' ' || *at == 0x7f || (*at > 0x7f && !utf8))
            buffer_printf(&out, "\\x%02x", *at);
        else
            buffer_add_number(&out, *at, 1);
    }
    buffer_add_number(&out, '\0', 1);
    return (char *)out.data;
}
