/* The input is a batch's body. Its records, merged and split again, must not change. */
#include "core/batch.h"
#include "core/record.h"
#include "fuzz.h"

static void merge_and_split(struct message batch, const struct message_list *records)
{
    struct buffer merged = {0};
    struct message_list again = {0};
    struct error error;
    for (const struct message *record = records->first; record; record = record->next) {
        bool added = batch_add(&merged, record->routing_key, record->properties, record->body);
        assert(added);
    }
    batch_end(&merged);
    batch.body = buffer_bytes(&merged);
    bool split = batch_split(&batch, &again, &error);
    assert(split && again.count == records->count);
    for (const struct message *a = records->first, *b = again.first; a; a = a->next, b = b->next)
        assert(same_content(a, b));
    message_list_clear(&again);
    buffer_free(&merged);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer properties = {0};
    struct message_list records = {0};
    struct error error;
    record_encode_properties(bytes_of("{\"x-delay-until\":1,\"a\":[]}"),
                             bytes_of("{\"user_id\":\"me\"}"), &properties, &error);
    struct message batch = {.routing_key = bytes_of("k"),
                            .properties = buffer_bytes(&properties),
                            .body = bytes_at(data, size)};
    if (batch_split(&batch, &records, &error))
        merge_and_split(batch, &records);
    else
        assert(records.count == 0 && is_presentable(&error));
    batch_has_type(batch.body);
    message_list_clear(&records);
    buffer_free(&properties);
    return 0;
}
