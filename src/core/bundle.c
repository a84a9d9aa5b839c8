#include "core/bundle.h"

#include <openssl/sha.h>

#include "core/due.h"

#define MAGIC "DLYB"

enum {
    VERSION = 1,
    MEMBER_OVERHEAD_BYTES = 3 * 8 + 1 + 4 + 4
};

void bundle_begin(struct buffer *bundle, int64_t id, const char *route)
{
    buffer_add(bundle, bytes_of(MAGIC));
    buffer_add_number(bundle, VERSION, 1);
    buffer_add_number(bundle, (uint64_t)id, 8);
    buffer_add_sized(bundle, bytes_of(route), 1);
}

bool bundle_has_room(const struct buffer *bundle, const struct message *message)
{
    size_t size = MEMBER_OVERHEAD_BYTES + message->routing_key.size + message->properties.size +
                  message->body.size;
    return bundle->size + size + SHA256_DIGEST_LENGTH <= BUNDLE_BYTES;
}

void bundle_add(struct buffer *bundle, const struct message *message)
{
    buffer_add_number(bundle, (uint64_t)message->id, 8);
    buffer_add_number(bundle, (uint64_t)message->received_ms, 8);
    buffer_add_number(bundle, (uint64_t)message->due_ms, 8);
    buffer_add_sized(bundle, message->routing_key, 1);
    buffer_add_sized(bundle, message->properties, 4);
    buffer_add_sized(bundle, message->body, 4);
}

void bundle_end(struct buffer *bundle)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(bundle->data, bundle->size, digest);
    buffer_add(bundle, bytes_at(digest, sizeof digest));
}

static bool is_time(int64_t time_ms)
{
    return time_ms >= 0 && time_ms < DUE_LIMIT_MS;
}

bool bundle_next(struct bundle *bundle, struct message *view)
{
    struct reader *reader = &bundle->members;
    if (reader->rest.size == 0)
        return false;
    *view = (struct message){0};
    view->id = (int64_t)reader_number(reader, 8);
    view->received_ms = (int64_t)reader_number(reader, 8);
    view->due_ms = (int64_t)reader_number(reader, 8);
    view->routing_key = reader_sized(reader, 1);
    view->properties = reader_sized(reader, 4);
    view->body = reader_sized(reader, 4);
    reader->failed |= view->id <= 0 || !is_time(view->received_ms) || !is_time(view->due_ms);
    return !reader->failed;
}

bool bundle_open(struct bytes body, struct bundle *bundle, struct error *error)
{
    struct reader reader = reader_of(body);
    if (!bytes_are(reader_take(&reader, strlen(MAGIC)), MAGIC))
        return error_set(error, "damaged bundle: it does not begin like one");
    unsigned version = (unsigned)reader_number(&reader, 1);
    if (version != VERSION && !reader.failed)
        return error_set(error, "bundle of version %u: this release reads version %d", version,
                         VERSION);
    if (reader.rest.size < SHA256_DIGEST_LENGTH)
        return error_set(error, "damaged bundle: it is cut short");

    uint8_t digest[SHA256_DIGEST_LENGTH];
    size_t digested = body.size - sizeof digest;
    SHA256(body.data, digested, digest);
    if (memcmp(digest, body.data + digested, sizeof digest) != 0)
        return error_set(error, "damaged bundle: its checksum is wrong");

    reader.rest.size -= sizeof digest;
    bundle->id = (int64_t)reader_number(&reader, 8);
    bundle->route = reader_sized(&reader, 1);
    bundle->members = reader;
    struct bundle trial = *bundle;
    struct message view;
    while (bundle_next(&trial, &view))
        continue;
    return !trial.members.failed || error_set(error, "damaged bundle: a member is malformed");
}
