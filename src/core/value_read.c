#include "core/value.h"

#include <inttypes.h>
#include <math.h>

#include "core/properties.h"
#include "core/text.h"

/* "0x" and two digits for each byte: the way to write what a JSON number cannot hold. */
static bool read_bits(const json_t *value, size_t width, struct buffer *out)
{
    struct bytes text = text_of(value);
    if (text.size != 2 + 2 * width || !bytes_start_with(text, "0x") ||
        strspn(json_string_value(value) + 2, "0123456789abcdefABCDEF") != 2 * width)
        return false;
    buffer_add_number(out, strtoull(json_string_value(value), NULL, 16), width);
    return true;
}

static bool read_integer(const json_t *value, size_t width, bool is_signed, struct buffer *out,
                         struct error *error)
{
    int64_t most = width == 8 ? INT64_MAX : (INT64_C(1) << (8 * width - is_signed)) - 1;
    int64_t least = is_signed ? -most - 1 : 0;
    int64_t integer = json_integer_value(value);
    if (read_bits(value, width, out))
        return true;
    if (!json_is_integer(value))
        return text_refuse(value, "an integer", error);
    if (integer < least || integer > most)
        return error_set(error, "must be from %" PRId64 " to %" PRId64 ", not %" PRId64, least,
                         most, integer);
    buffer_add_number(out, (uint64_t)integer, width);
    return true;
}

bool value_read_unsigned(const json_t *value, size_t width, struct buffer *out, struct error *error)
{
    return read_integer(value, width, false, out, error);
}

static bool read_real(const json_t *value, size_t width, struct buffer *out, struct error *error)
{
    union {
        double number;
        uint64_t bits;
    } wide = {.number = json_number_value(value)};
    union {
        float number;
        uint32_t bits;
    } single = {.number = (float)wide.number};
    if (read_bits(value, width, out))
        return true;
    if (!json_is_number(value))
        return text_refuse(value, "a number", error);
    if (width == sizeof single && !isfinite(single.number))
        return error_set(error, "must be within the range of a 32-bit float");
    buffer_add_number(out, width == sizeof single ? single.bits : wide.bits, width);
    return true;
}

static bool read_scalar(char type, const json_t *value, struct buffer *out, struct error *error)
{
    size_t width = (size_t)field_width(type);
    if (type == 'V')
        return true;
    if (type == 't' && json_is_boolean(value)) {
        buffer_add_number(out, json_is_true(value), 1);
        return true;
    }
    if (type == 'f' || type == 'd')
        return read_real(value, width, out, error);
    if (type != 'D')
        return read_integer(value, width, strchr("bsIl", type) != NULL, out, error);
    if (json_array_size(value) != 2)
        return error_set(error, "must be a decimal's scale and digits, such as [2, 1999]");
    return read_integer(json_array_get(value, 0), 1, false, out, error) &&
           read_integer(json_array_get(value, 1), 4, true, out, error);
}

static struct bytes key_of(void *member)
{
    return bytes_at(json_object_iter_key(member), json_object_iter_key_len(member));
}

struct typed {
    char type;
    bool plain;
    const json_t *value; /* from inside the typed form, if it is not plain */
};

static struct typed find_type(const json_t *value)
{
    static const char TYPES[] = {
        [JSON_OBJECT] = 'F', [JSON_ARRAY] = 'A', [JSON_STRING] = 'S', [JSON_INTEGER] = 'I',
        [JSON_REAL] = 'd',   [JSON_TRUE] = 't',  [JSON_FALSE] = 't',  [JSON_NULL] = 'V'};
    json_int_t integer = json_integer_value(value);
    if (integer < INT32_MIN || integer > INT32_MAX)
        return (struct typed){'l', true, value};
    if (json_object_size(value) == 1) {
        void *member = json_object_iter((json_t *)value);
        char type = value_type_of_key(key_of(member));
        if (type)
            return (struct typed){type, false, json_object_iter_value(member)};
    }
    return (struct typed){TYPES[json_typeof(value)], true, value};
}

/* NOLINTBEGIN(misc-no-recursion): bounded by VALUE_READ_DEPTH */

static bool read_value(const json_t *value, int depth, struct buffer *out, struct error *error);

static bool read_field(struct bytes name, const json_t *value, int depth, struct buffer *out,
                       struct error *error)
{
    if (name.size > SHORT_STRING_BYTES)
        return error_set(error, "must have names of at most %d bytes", SHORT_STRING_BYTES);
    buffer_add_sized(out, name, 1);
    if (read_value(value, depth, out, error))
        return true;
    /* Only the header is named: a whole path could crowd out the cause. */
    return depth == 1 && error_set(error, "\"%s\" %s", bytes_printable(name).text, error->text);
}

static bool read_pairs(const json_t *pairs, int depth, struct buffer *out, struct error *error)
{
    struct buffer name = {0};
    bool valid = json_is_array(pairs) || text_refuse(pairs, "an array of pairs", error);
    for (size_t i = 0; valid && i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        name.size = 0;
        if (json_array_size(pair) != 2 || !text_read(json_array_get(pair, 0), &name, error))
            valid = error_set(error, "must be an array of [name, value] pairs");
        else
            valid = read_field(buffer_bytes(&name), json_array_get(pair, 1), depth, out, error);
    }
    buffer_free(&name);
    return valid;
}

/* What follows the length of a string, a byte array, an array or a table. */
static bool read_content(struct typed typed, int depth, struct buffer *out, struct error *error)
{
    json_t *value = (json_t *)typed.value;
    if (typed.type == 'S' || typed.type == 'x')
        return typed.plain ? text_read(value, out, error) : text_read_base64(value, out, error);
    if (depth > VALUE_READ_DEPTH)
        return error_set(error, "must be nested at most %d deep", VALUE_READ_DEPTH);
    if (!typed.plain)
        return read_pairs(value, depth, out, error);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!read_value(json_array_get(value, i), depth, out, error))
            return false;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!read_field(key_of(at), json_object_iter_value(at), depth, out, error))
            return false;
    return true;
}

static bool read_value(const json_t *value, int depth, struct buffer *out, struct error *error)
{
    struct typed typed = find_type(value);
    buffer_add_number(out, (uint8_t)typed.type, 1);
    if (field_width(typed.type) >= 0)
        return read_scalar(typed.type, typed.value, out, error);
    size_t begun = buffer_begin_sized(out);
    bool valid = read_content(typed, depth + 1, out, error);
    buffer_end_sized(out, begun);
    return valid;
}

/* NOLINTEND(misc-no-recursion) */

bool value_read_table(const json_t *table, struct buffer *out, struct error *error)
{
    if (!json_is_object(table))
        return text_refuse(table, "an object", error);
    struct typed typed = find_type(table);
    if (typed.type != 'F')
        return error_set(error, "must be names and values, not a typed value");
    return read_content(typed, 1, out, error);
}
