/* The input is a delay or a due time: as text, and as a typed value. */
#include "core/due.h"
#include "fuzz.h"

static void read_both_ways(struct field field)
{
    struct error error;
    int64_t ms;
    if (due_read_number(field, &ms, &error))
        assert(ms >= -DUE_LIMIT_MS && ms <= DUE_LIMIT_MS);
    else
        assert(is_presentable(&error));
    if (due_read_time(field, &ms, &error))
        assert(ms >= 0 && ms <= DUE_LIMIT_MS);
    else
        assert(is_presentable(&error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader reader = reader_of(bytes_at(data, size));
    struct field field = {.type = 'S', .name = bytes_of("x-delay"), .value = reader.rest};
    read_both_ways(field);
    if (field_next_item(&reader, &field))
        read_both_ways(field);
    return 0;
}
