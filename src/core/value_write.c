#include "core/value.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/table.h"
#include "core/text.h"

static const struct {
    char type;
    const char *key;
} TYPED_FORMS[] = {
    {'t', "$bool"},      {'b', "$int8"},         {'B', "$uint8"},        {'s', "$int16"},
    {'u', "$uint16"},    {'I', "$int32"},        {'i', "$uint32"},       {'l', "$int64"},
    {'L', "$uint64"},    {'f', "$float"},        {'d', "$double"},       {'D', "$decimal"},
    {'T', "$timestamp"}, {'S', TEXT_BASE64_KEY}, {'F', VALUE_TABLE_KEY}, {'x', "$bytes"},
};

const char *value_key_of_type(char type)
{
    for (size_t i = 0; i < COUNT_OF(TYPED_FORMS); i++)
        if (TYPED_FORMS[i].type == type)
            return TYPED_FORMS[i].key;
    return NULL;
}

char value_type_of_key(struct bytes key)
{
    for (size_t i = 0; i < COUNT_OF(TYPED_FORMS); i++)
        if (bytes_are(key, TYPED_FORMS[i].key))
            return TYPED_FORMS[i].type;
    return 0;
}

static uint64_t bits_of(struct bytes number)
{
    struct reader reader = reader_of(number);
    return reader_number(&reader, number.size);
}

static void write_bits(struct bytes number, struct buffer *out)
{
    buffer_printf(out, "\"0x%0*" PRIx64 "\"", (int)number.size * 2, bits_of(number));
}

void value_write_unsigned(struct bytes number, struct buffer *out)
{
    if (bits_of(number) > INT64_MAX)
        write_bits(number, out);
    else
        buffer_printf(out, "%" PRIu64, bits_of(number));
}

static double real_of(struct field field)
{
    union {
        uint32_t bits;
        float number;
    } single = {.bits = (uint32_t)bits_of(field.value)};
    union {
        uint64_t bits;
        double number;
    } wide = {.bits = bits_of(field.value)};
    return field.type == 'f' ? single.number : wide.number;
}

/* With few digits, as long as they read back as the same number. */
static void write_real(struct field field, struct buffer *out)
{
    double number = real_of(field);
    char text[32];
    if (!isfinite(number)) {
        write_bits(field.value, out);
        return;
    }
    for (int digits = field.type == 'f' ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        double read = strtod(text, NULL);
        if ((field.type == 'f' ? (float)read : read) == number)
            break;
    }
    buffer_printf(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

/* Whether the bare JSON value reads back as this very field. */
static bool is_plain(struct field field)
{
    int64_t integer = 0;
    switch (field.type) {
    case 'V':
    case 'I':
        return true;
    case 'l':
        return field_integer(field, &integer) && (integer < INT32_MIN || integer > INT32_MAX);
    case 'd':
        return isfinite(real_of(field));
    case 't':
        return bits_of(field.value) <= 1;
    default:
        return false;
    }
}

static void write_bare_scalar(struct field field, struct buffer *out)
{
    struct reader reader = reader_of(field.value);
    int64_t integer;
    if (field.type == 'V') {
        buffer_add(out, bytes_of("null"));
    } else if (field.type == 't' && is_plain(field)) {
        buffer_add(out, bytes_of(bits_of(field.value) ? "true" : "false"));
    } else if (field.type == 'f' || field.type == 'd') {
        write_real(field, out);
    } else if (field.type == 'x') {
        text_write_base64(field.value, out);
    } else if (field.type == 'D') {
        int scale = (int)reader_number(&reader, 1);
        buffer_printf(out, "[%d,%" PRId32 "]", scale, (int32_t)reader_number(&reader, 4));
    } else if (field.type != 'L' && field_integer(field, &integer)) {
        buffer_printf(out, "%" PRId64, integer);
    } else {
        value_write_unsigned(field.value, out);
    }
}

static void write_scalar(struct field field, struct buffer *out)
{
    if (field.type == 'S') {
        text_write(field.value, out);
    } else if (is_plain(field)) {
        write_bare_scalar(field, out);
    } else {
        buffer_printf(out, "{\"%s\":", value_key_of_type(field.type));
        write_bare_scalar(field, out);
        buffer_add(out, bytes_of("}"));
    }
}

/* Whether its names can be the keys of an object that is not taken for a typed form. */
static bool fits_object(struct bytes table, struct buffer *scratch)
{
    struct table_names names = {0};
    size_t start = scratch->size;
    table_names_read(&names, table);
    bool fits = names.count == 1 ? !value_type_of_key(names.names[0]) : !table_names_repeat(&names);
    for (size_t i = 0; fits && i < names.count; i++)
        fits = text_write_string(names.names[i], scratch);
    scratch->size = start;
    table_names_free(&names);
    return fits;
}

struct form {
    const char *open, *before_name, *after_name, *after_value, *close;
};

static const struct form ARRAY = {"[", "", "", "", "]"};
static const struct form OBJECT = {"{", "", ":", "", "}"};
static const struct form PAIRS = {"{\"" VALUE_TABLE_KEY "\":[", "[", ",", "]", "]}"};

/* NOLINTNEXTLINE(misc-no-recursion): bounded by VALUE_WRITE_DEPTH */
static bool write_nested(struct field parent, int depth, struct buffer *out)
{
    const struct form *form = &ARRAY;
    struct reader reader = reader_of(parent.value);
    struct field field;
    const char *separator = "";
    if (depth > VALUE_WRITE_DEPTH)
        return false;
    if (parent.type == 'F')
        form = fits_object(parent.value, out) ? &OBJECT : &PAIRS;
    buffer_add(out, bytes_of(form->open));
    while (form == &ARRAY ? field_next_item(&reader, &field) : field_next(&reader, &field)) {
        buffer_add(out, bytes_of(separator));
        if (form != &ARRAY) {
            buffer_add(out, bytes_of(form->before_name));
            text_write(field.name, out);
            buffer_add(out, bytes_of(form->after_name));
        }
        if (field.type != 'F' && field.type != 'A')
            write_scalar(field, out);
        else if (!write_nested(field, depth + 1, out))
            return false;
        buffer_add(out, bytes_of(form->after_value));
        separator = ",";
    }
    buffer_add(out, bytes_of(form->close));
    return !reader.failed;
}

bool value_write_table(struct bytes table, struct buffer *out)
{
    return write_nested((struct field){.type = 'F', .value = table}, 1, out);
}
