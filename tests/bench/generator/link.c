#include "link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "core/alloc.h"

enum {
    FRAME_BYTES = 131072,
    FRAME_HEAD_BYTES = 7,
    FRAME_PAYLOAD_BYTES = FRAME_BYTES - FRAME_HEAD_BYTES - 1,
    CONTENT_HEAD_BYTES = 12,
    HEARTBEAT_S = 10,
    ANSWER_S = 10,
    STALL_MS = 20000,
    RETRY_PAUSE_US = 100000
};

bool link_url_is_loopback(const char *url)
{
    char *copy = xstrdup(url);
    struct amqp_connection_info info;
    struct in_addr address;
    bool is_loopback = amqp_parse_url(copy, &info) == AMQP_STATUS_OK && !info.ssl &&
                       inet_pton(AF_INET, info.host, &address) == 1 &&
                       ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
    free(copy);
    return is_loopback;
}

static bool log_in(amqp_connection_state_t connection, const struct amqp_connection_info *info)
{
    struct timeval limit = {.tv_sec = ANSWER_S};
    amqp_socket_t *socket = allocated(amqp_tcp_socket_new(connection));
    amqp_set_handshake_timeout(connection, &limit);
    amqp_set_rpc_timeout(connection, &limit);
    /* Without this the broker would not say that it has cancelled a consumer. */
    amqp_table_entry_t notify = {amqp_cstring_bytes("consumer_cancel_notify"),
                                 {AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}}};
    amqp_table_entry_t capabilities = {amqp_cstring_bytes("capabilities"),
                                       {AMQP_FIELD_KIND_TABLE, {.table = {1, &notify}}}};
    return amqp_socket_open_noblock(socket, info->host, info->port, &limit) == AMQP_STATUS_OK &&
           amqp_login_with_properties(connection, *info->vhost ? info->vhost : "/", 0, FRAME_BYTES,
                                      HEARTBEAT_S, &(amqp_table_t){1, &capabilities},
                                      AMQP_SASL_METHOD_PLAIN, info->user, info->password)
                   .reply_type == AMQP_RESPONSE_NORMAL &&
           amqp_channel_open(connection, LINK_CHANNEL);
}

bool link_open(struct link *link)
{
    if (link->attempts)
        usleep(RETRY_PAUSE_US);
    char *url = xstrdup(link->urls->items[(size_t)link->attempts++ % link->urls->count]);
    struct amqp_connection_info info;
    link->connection = allocated(amqp_new_connection());
    bool is_open = amqp_parse_url(url, &info) == AMQP_STATUS_OK && log_in(link->connection, &info);
    free(url);
    return is_open;
}

void link_close(struct link *link)
{
    amqp_destroy_connection(link->connection);
    free(link->unsent);
    *link = (struct link){.urls = link->urls, .attempts = link->attempts};
}

static void put_number(char *at, uint64_t value, int bytes)
{
    for (int i = bytes - 1; i >= 0; i--, value >>= 8)
        at[i] = (char)value;
}

/* Returns room for the largest payload. */
static char *begin_frame(struct link *link)
{
    if (link->unsent_bytes + FRAME_BYTES > link->capacity_bytes) {
        link->capacity_bytes = 2 * (link->unsent_bytes + FRAME_BYTES);
        link->unsent = xreallocarray(link->unsent, link->capacity_bytes, 1);
    }
    return link->unsent + link->unsent_bytes + FRAME_HEAD_BYTES;
}

static void end_frame(struct link *link, int type, size_t payload_bytes)
{
    char *frame = link->unsent + link->unsent_bytes;
    frame[0] = (char)type;
    put_number(frame + 1, LINK_CHANNEL, 2);
    put_number(frame + 3, payload_bytes, 4);
    frame[FRAME_HEAD_BYTES + payload_bytes] = (char)AMQP_FRAME_END;
    link->unsent_bytes += FRAME_HEAD_BYTES + payload_bytes + 1;
}

static size_t encoded(int bytes_or_error)
{
    if (bytes_or_error < 0) {
        fprintf(stderr, "load: cannot encode a frame: %s\n", amqp_error_string2(bytes_or_error));
        exit(1);
    }
    return (size_t)bytes_or_error;
}

void link_add_method(struct link *link, amqp_method_number_t id, void *method)
{
    char *payload = begin_frame(link);
    amqp_bytes_t room = {FRAME_PAYLOAD_BYTES - 4, payload + 4};
    put_number(payload, id, 4);
    end_frame(link, AMQP_FRAME_METHOD, 4 + encoded(amqp_encode_method(id, method, room)));
}

void link_add_content(struct link *link, amqp_basic_properties_t *properties, amqp_bytes_t body)
{
    char *payload = begin_frame(link);
    amqp_bytes_t room = {FRAME_PAYLOAD_BYTES - CONTENT_HEAD_BYTES, payload + CONTENT_HEAD_BYTES};
    put_number(payload, (uint64_t)AMQP_BASIC_CLASS << 16, 4);
    put_number(payload + 4, body.len, 8);
    size_t bytes = encoded(amqp_encode_properties(AMQP_BASIC_CLASS, properties, room));
    end_frame(link, AMQP_FRAME_HEADER, CONTENT_HEAD_BYTES + bytes);
    for (size_t done = 0; done < body.len; done += bytes) {
        bytes = body.len - done < FRAME_PAYLOAD_BYTES ? body.len - done : FRAME_PAYLOAD_BYTES;
        memcpy(begin_frame(link), (char *)body.bytes + done, bytes);
        end_frame(link, AMQP_FRAME_BODY, bytes);
    }
}

bool link_flush(struct link *link)
{
    struct pollfd socket = {.fd = amqp_get_sockfd(link->connection), .events = POLLOUT};
    for (size_t done = 0; done < link->unsent_bytes;) {
        ssize_t sent = send(socket.fd, link->unsent + done, link->unsent_bytes - done,
                            MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN || poll(&socket, 1, STALL_MS) != 1)
            return false;
    }
    link->unsent_bytes = 0;
    return true;
}

static bool is_farewell(const amqp_method_t *method)
{
    amqp_bytes_t why;
    if (method->id == AMQP_CHANNEL_CLOSE_METHOD)
        why = ((amqp_channel_close_t *)method->decoded)->reply_text;
    else if (method->id == AMQP_CONNECTION_CLOSE_METHOD)
        why = ((amqp_connection_close_t *)method->decoded)->reply_text;
    else if (method->id == AMQP_BASIC_CANCEL_METHOD)
        why = amqp_cstring_bytes("consumer cancelled");
    else
        return false;
    fprintf(stderr, "load: %.*s\n", (int)why.len, (char *)why.bytes);
    return true;
}

enum link_result link_read(struct link *link, amqp_frame_t *frame, int64_t wait_us)
{
    struct timeval limit = {.tv_sec = wait_us / 1000000, .tv_usec = wait_us % 1000000};
    amqp_maybe_release_buffers_on_channel(link->connection, LINK_CHANNEL);
    int status = amqp_simple_wait_frame_noblock(link->connection, frame, &limit);
    if (status == AMQP_STATUS_TIMEOUT)
        return LINK_QUIET;
    if (status != AMQP_STATUS_OK ||
        (frame->frame_type == AMQP_FRAME_METHOD && is_farewell(&frame->payload.method)))
        return LINK_BROKEN;
    return LINK_FRAME;
}

bool link_has_input(const struct link *link)
{
    return amqp_data_in_buffer(link->connection) || amqp_frames_enqueued(link->connection);
}
