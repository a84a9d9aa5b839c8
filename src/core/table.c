#include "core/table.h"

bool table_is_valid(struct bytes table)
{
    struct buffer unread = {0}; /* a stack of the tables and arrays still to be looked into */
    struct field parent = {.type = 'F', .value = table};
    struct reader reader;
    for (;;) {
        struct field field;
        reader = reader_of(parent.value);
        while (parent.type == 'F' ? field_next(&reader, &field) : field_next_item(&reader, &field))
            if (field.type == 'F' || field.type == 'A')
                buffer_add(&unread, bytes_at(&field, sizeof field));
        if (reader.failed || unread.size == 0)
            break;
        unread.size -= sizeof parent;
        memcpy(&parent, unread.data + unread.size, sizeof parent);
    }
    buffer_free(&unread);
    return !reader.failed;
}

static int compare_names(const void *first, const void *second)
{
    const struct bytes *a = first;
    const struct bytes *b = second;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return a->size ? memcmp(a->data, b->data, a->size) : 0;
}

void table_names_read(struct table_names *names, struct bytes table)
{
    struct reader reader = reader_of(table);
    struct field field;
    names->count = 0;
    while (field_next(&reader, &field)) {
        if (names->count == names->capacity) {
            names->capacity = names->capacity * 2 + 16;
            names->names = xreallocarray(names->names, names->capacity, sizeof *names->names);
        }
        names->names[names->count++] = field.name;
    }
    if (names->count)
        qsort(names->names, names->count, sizeof *names->names, compare_names);
}

bool table_names_have(const struct table_names *names, struct bytes name)
{
    return names->count &&
           bsearch(&name, names->names, names->count, sizeof *names->names, compare_names);
}

bool table_names_repeat(const struct table_names *names)
{
    for (size_t i = 1; i < names->count; i++)
        if (bytes_equal(names->names[i - 1], names->names[i]))
            return true;
    return false;
}

void table_names_free(struct table_names *names)
{
    free(names->names);
    *names = (struct table_names){0};
}
