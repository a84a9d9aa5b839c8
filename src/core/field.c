#include "core/field.h"

enum {
    SIZED = -1,
    UNKNOWN = -2
};

int field_width(char type)
{
    switch (type) {
    case 'V':
        return 0;
    case 't':
    case 'b':
    case 'B':
        return 1;
    case 's':
    case 'u':
        return 2;
    case 'I':
    case 'i':
    case 'f':
        return 4;
    case 'D':
        return 5;
    case 'l':
    case 'L':
    case 'd':
    case 'T':
        return 8;
    case 'S':
    case 'x':
    case 'A':
    case 'F':
        return SIZED;
    default:
        return UNKNOWN;
    }
}

const char *field_type_name(char type)
{
    switch (type) {
    case 'V':
        return "null";
    case 't':
        return "a boolean";
    case 'T':
        return "a timestamp";
    case 'S':
    case 'x':
        return "text";
    case 'A':
        return "an array";
    case 'F':
        return "a table";
    default:
        return "a number";
    }
}

static bool read_field(struct reader *reader, bool named, struct field *field)
{
    const uint8_t *start = reader->rest.data;
    if (reader->rest.size == 0)
        return false;
    field->name = named ? reader_sized(reader, 1) : bytes_of("");
    field->type = (char)reader_number(reader, 1);
    int width = field_width(field->type);
    if (width == UNKNOWN) {
        reader->failed = true;
        return false;
    }
    field->value = width == SIZED ? reader_sized(reader, 4) : reader_take(reader, (size_t)width);
    field->whole = bytes_at(start, (size_t)(reader->rest.data - start));
    return !reader->failed;
}

bool field_next(struct reader *table, struct field *field)
{
    return read_field(table, true, field);
}

bool field_next_item(struct reader *array, struct field *item)
{
    return read_field(array, false, item);
}

struct field field_find(struct bytes table, const char *name)
{
    struct reader reader = reader_of(table);
    struct field field;
    while (field_next(&reader, &field))
        if (bytes_are(field.name, name))
            return field;
    return (struct field){0};
}

struct bytes field_text(struct field field)
{
    return field.type == 'S' || field.type == 'x' ? field.value : (struct bytes){0};
}

bool field_integer(struct field field, int64_t *integer)
{
    struct reader reader = reader_of(field.value);
    switch (field.type) {
    case 'b':
        *integer = (int64_t)(reader_number(&reader, 1) ^ 0x80) - 0x80;
        return true;
    case 's':
        *integer = (int16_t)reader_number(&reader, 2);
        return true;
    case 'I':
        *integer = (int32_t)reader_number(&reader, 4);
        return true;
    case 'B':
    case 'u':
    case 'i':
    case 'l':
    case 'L':
        *integer = (int64_t)reader_number(&reader, field.value.size);
        return true;
    default:
        return false;
    }
}

void field_begin(struct buffer *table, struct bytes name, char type)
{
    buffer_add_sized(table, name, 1);
    buffer_add_number(table, (uint8_t)type, 1);
}

void field_add_text(struct buffer *table, const char *name, struct bytes text)
{
    field_begin(table, bytes_of(name), 'S');
    buffer_add_sized(table, text, 4);
}

void field_add_integer(struct buffer *table, const char *name, int64_t integer)
{
    if (integer < INT32_MIN || integer > INT32_MAX) {
        field_add_long(table, name, integer);
        return;
    }
    field_begin(table, bytes_of(name), 'I');
    buffer_add_number(table, (uint64_t)integer, 4);
}

void field_add_long(struct buffer *table, const char *name, int64_t integer)
{
    field_begin(table, bytes_of(name), 'l');
    buffer_add_number(table, (uint64_t)integer, 8);
}

void field_add_boolean(struct buffer *table, const char *name, bool value)
{
    field_begin(table, bytes_of(name), 't');
    buffer_add_number(table, value, 1);
}
