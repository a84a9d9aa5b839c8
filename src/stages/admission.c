#include "stages/admission.h"

#include "core/batch.h"
#include "core/properties.h"

static const struct outbox_position from_broker;

static bool read_request(const struct route *route, const struct message *message, bool given,
                         struct request *request, struct error *error)
{
    return request_read(message, given, route->config, route->engine->config->max_delay_ms, request,
                        error);
}

/* The broker vouches only for the batch's own user_id. */
static bool check_records(const struct route *route, const struct message *batch,
                          struct message_list *records, struct error *error)
{
    struct bytes user = properties_get(batch->properties, PROPERTY_USER_ID);
    struct request request;
    size_t number = 1;
    for (struct message *record = records->first; record; record = record->next, number++) {
        struct bytes claimed = properties_get(record->properties, PROPERTY_USER_ID);
        record->received_ms = batch->received_ms;
        if (claimed.data && !bytes_equal(claimed, user))
            return error_set(error, "batch record %zu: user_id differs from the batch's", number);
        if (!read_request(route, record, false, &request, error))
            return error_set(error, "batch record %zu: %s", number, error->text);
    }
    return true;
}

static void admit_one(struct placement *placement, struct route *route, struct message *message)
{
    struct request request;
    struct error error;
    if (read_request(route, message, false, &request, &error)) {
        placement_accept(placement, route, message, &request, from_broker);
        return;
    }
    placement_refuse(placement, route, message, from_broker, error.text);
}

void admission_from_broker(struct placement *placement, struct route *route,
                           struct message *message)
{
    /* A merged batch that a consumer rejects is retried as it is. */
    if (route->config->backoff.count ||
        !batch_has_type(properties_get(message->properties, PROPERTY_CONTENT_TYPE))) {
        admit_one(placement, route, message);
        return;
    }
    struct message_list records = {0};
    struct error error;
    if (batch_split(message, &records, &error) && check_records(route, message, &records, &error)) {
        while (records.first)
            admit_one(placement, route, message_list_take(&records));
        free(message);
        return;
    }
    message_list_clear(&records);
    placement_refuse(placement, route, message, from_broker, error.text);
}

void admission_from_outbox(struct placement *placement, struct route *route,
                           const struct outbox_row *row, const char *objection)
{
    struct message *message = message_copy(&row->view);
    struct request request = {.due_ms = message->due_ms,
                              .action = ACTION_REPLACE,
                              .key = message->key,
                              .recheck_ms = message->recheck_ms};
    struct error error;
    if (!objection && (row->as_it_is || read_request(route, message, true, &request, &error))) {
        placement_accept(placement, route, message, &request, row->position);
        return;
    }
    placement_refuse(placement, route, message, row->position, objection ? objection : error.text);
}
