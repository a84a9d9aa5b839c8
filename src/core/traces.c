#include "core/traces.h"

#include "core/field.h"
#include "core/names.h"
#include "core/properties.h"

static struct bytes text_in(struct field death, const char *name)
{
    return death.type == 'F' ? field_text(field_find(death.value, name)) : (struct bytes){0};
}

static struct field last_death(struct bytes headers)
{
    struct field deaths = field_find(headers, "x-death");
    struct reader reader = reader_of(deaths.value);
    struct field death;
    return deaths.type == 'A' && field_next_item(&reader, &death) ? death : (struct field){0};
}

struct bytes traces_last_queue(struct bytes headers)
{
    return text_in(last_death(headers), "queue");
}

struct bytes traces_last_exchange(struct bytes headers)
{
    return text_in(last_death(headers), "exchange");
}

static bool is_own(const char *daemon, struct bytes queue)
{
    struct bytes route;
    return name_classify(daemon, queue, &route) != OWN_QUEUE_NONE;
}

/* Copies x-death without delayd's entries, or not at all if they were the only ones. */
static void copy_deaths(struct field deaths, const char *daemon, struct buffer *out)
{
    size_t start = out->size;
    field_begin(out, deaths.name, 'A');
    size_t begun = buffer_begin_sized(out);
    struct reader reader = reader_of(deaths.value);
    struct field death;
    while (field_next_item(&reader, &death))
        if (!is_own(daemon, text_in(death, "queue")))
            buffer_add(out, death.whole);
    buffer_end_sized(out, begun);
    if (out->size == begun)
        out->size = start;
}

struct message *traces_remove(struct message *message, const char *daemon, bool redelivered)
{
    struct properties properties;
    if (!properties_decode(message->properties, &properties))
        return message;
    struct bytes headers = properties.values[PROPERTY_HEADERS];
    struct field death = last_death(headers);
    bool died = is_own(daemon, text_in(death, "queue"));
    if (!died && !redelivered)
        return message;

    bool died_first = is_own(daemon, field_text(field_find(headers, "x-first-death-queue")));
    bool died_last = is_own(daemon, field_text(field_find(headers, "x-last-death-queue")));
    struct buffer kept = {0};
    struct reader reader = reader_of(headers);
    struct field field;
    while (field_next(&reader, &field)) {
        if (died && field.type == 'A' && bytes_are(field.name, "x-death"))
            copy_deaths(field, daemon, &kept);
        else if (!(died_first && bytes_start_with(field.name, "x-first-death-")) &&
                 !(died_last && bytes_start_with(field.name, "x-last-death-")) &&
                 !(redelivered && (bytes_are(field.name, "x-delivery-count") ||
                                   bytes_are(field.name, "x-acquired-count"))))
            buffer_add(&kept, field.whole);
    }

    if (!reader.failed && kept.size != headers.size) {
        struct bytes expiration = text_in(death, "original-expiration");
        if (died && expiration.data && expiration.size <= SHORT_STRING_BYTES)
            properties.values[PROPERTY_EXPIRATION] = expiration;
        properties.values[PROPERTY_HEADERS] = buffer_bytes(&kept);
        struct buffer encoded = {0};
        properties_encode(&properties, &encoded);
        struct message view = *message;
        view.properties = buffer_bytes(&encoded);
        struct message *cleaned = message_copy(&view);
        buffer_free(&encoded);
        free(message);
        message = cleaned;
    }
    buffer_free(&kept);
    return message;
}
