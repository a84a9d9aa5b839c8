#include "stages/receipt.h"

#include <sys/param.h>

#include "core/field.h"
#include "core/names.h"
#include "core/properties.h"

enum {
    SLICE_MS = 2000,
    /* Lets the target's queues write the messages down before their rows are deleted. */
    MARGIN_MS = 500
};

int64_t receipt_fire_ms(int64_t message_fire_ms)
{
    return roundup(message_fire_ms, SLICE_MS) + MARGIN_MS;
}

void note_send(struct channel *channel, const char *daemon, struct note note, int64_t delay_ms)
{
    struct buffer headers = {0};
    struct buffer encoded = {0};
    struct buffer body = {0};
    field_add_integer(&headers, "x-delay", MAX(delay_ms, 1));
    properties_encode(&(struct properties){.values[PROPERTY_HEADERS] = buffer_bytes(&headers),
                                           .values[PROPERTY_DELIVERY_MODE] = DELIVERY_PERSISTENT},
                      &encoded);
    buffer_add_number(&body, note.kind, 1);
    buffer_add_number(&body, (uint64_t)note.receipt.fire_ms, 8);
    buffer_add_number(&body, (uint64_t)note.receipt.id, 8);
    struct name exchange = name_receipts_exchange(daemon);
    channel_publish(channel, &(struct publication){.exchange = exchange.text,
                                                   .routing_key = bytes_of(""),
                                                   .properties = buffer_bytes(&encoded),
                                                   .body = buffer_bytes(&body)});
    buffer_free(&body);
    buffer_free(&encoded);
    buffer_free(&headers);
}

struct note note_read(struct bytes body)
{
    struct reader reader = reader_of(body);
    struct note note = {.kind = (enum note_kind)reader_number(&reader, 1)};
    note.receipt.fire_ms = (int64_t)reader_number(&reader, 8);
    note.receipt.id = (int64_t)reader_number(&reader, 8);
    return reader.failed ? (struct note){0} : note;
}
