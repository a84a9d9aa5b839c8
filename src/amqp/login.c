#include <sys/param.h>

#include "amqp/declare.h"
#include "amqp/internal.h"

enum {
    /* For a broker that sets no limit. */
    DEFAULT_FRAME_BYTES = 128 * 1024,
    CREDENTIALS_LIMIT_BYTES = 16 * 1024
};

static int version_of(amqp_table_t properties)
{
    for (int i = 0; i < properties.num_entries; i++) {
        const amqp_table_entry_t *entry = &properties.entries[i];
        if (entry->value.kind != AMQP_FIELD_KIND_UTF8 ||
            !bytes_are(bytes_from_amqp(entry->key), "version"))
            continue;
        struct printable version = bytes_printable(bytes_from_amqp(entry->value.value.bytes));
        char *rest;
        unsigned long major = strtoul(version.text, &rest, 10);
        return *rest == '.' ? (int)(major * 100 + strtoul(rest + 1, NULL, 10)) : 0;
    }
    return 0;
}

bool login_start(struct link *link, const amqp_connection_start_t *start, struct error *error)
{
    const struct node_config *node = link_node(link);
    bool by_certificate = link_uses_certificate(link);
    const char *mechanism = by_certificate ? "EXTERNAL" : "PLAIN";
    struct bytes offered = bytes_from_amqp(start->mechanisms);
    if (!memmem(offered.data, offered.size, mechanism, strlen(mechanism)))
        return error_set(error, "it does not offer the %s login, only %s", mechanism,
                         bytes_printable(offered).text);
    if (strlen(node->user) + strlen(node->password) > CREDENTIALS_LIMIT_BYTES)
        return error_set(error, "the user name and password are longer than 16 KB");

    link->broker_version = version_of(start->server_properties);

    struct arguments capabilities = {0};
    arguments_add_true(&capabilities, "authentication_failure_close");
    arguments_add_true(&capabilities, "basic.nack");
    arguments_add_true(&capabilities, "connection.blocked");
    arguments_add_true(&capabilities, "consumer_cancel_notify");
    arguments_add_true(&capabilities, "publisher_confirms");

    char *name = xasprintf("%s %s", link->config->name, link->purpose);
    struct arguments client = {0};
    arguments_add_text(&client, "product", "delayd");
    arguments_add_text(&client, "version", DELAYD_VERSION);
    arguments_add_text(&client, "connection_name", name);
    client.entries[client.count++] = (amqp_table_entry_t){
        amqp_cstring_bytes("capabilities"),
        {.kind = AMQP_FIELD_KIND_TABLE, .value.table = arguments_table(&capabilities)}};

    struct buffer response = {0};
    if (!by_certificate)
        buffer_printf(&response, "%c%s%c%s", 0, node->user, 0, node->password);
    link_send(link, 0, AMQP_CONNECTION_START_OK_METHOD,
              &(amqp_connection_start_ok_t){.client_properties = arguments_table(&client),
                                            .mechanism = amqp_cstring_bytes(mechanism),
                                            .response = {response.size, response.data},
                                            .locale = amqp_cstring_bytes("en_US")});
    buffer_free(&response);
    free(name);
    return true;
}

void login_tune(struct link *link, const amqp_connection_tune_t *tune)
{
    link->channel_max = tune->channel_max ? MIN(tune->channel_max, MAX_CHANNEL) : MAX_CHANNEL;
    link->frame_max =
        tune->frame_max ? MAX(tune->frame_max, AMQP_FRAME_MIN_SIZE) : DEFAULT_FRAME_BYTES;
    link_send(link, 0, AMQP_CONNECTION_TUNE_OK_METHOD,
              &(amqp_connection_tune_ok_t){.channel_max = (uint16_t)link->channel_max,
                                           .frame_max = (uint32_t)link->frame_max,
                                           .heartbeat = HEARTBEAT_S});
    link_send(
        link, 0, AMQP_CONNECTION_OPEN_METHOD,
        &(amqp_connection_open_t){.virtual_host = amqp_cstring_bytes(link_node(link)->vhost)});
}
