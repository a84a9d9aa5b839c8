/* A connection with one channel. rabbitmq-c logs in and reads; frames to send are gathered here,
 * because the library would make three system calls for each publish. */
#ifndef LOAD_LINK_H
#define LOAD_LINK_H

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_tcp_socket.h>
#endif

#include "options.h"

#define BATCH_TYPE "application/vnd.delayd.batch+json"

enum {
    LINK_CHANNEL = 1
};

enum link_result {
    LINK_FRAME,
    LINK_QUIET,
    LINK_BROKEN
};

struct link {
    const struct names *urls;
    int64_t attempts;
    amqp_connection_state_t connection;
    char *unsent;
    size_t unsent_bytes;
    size_t capacity_bytes;
};

bool link_url_is_loopback(const char *url);

/* Tries the next URL, after a pause unless this is the first attempt. Close it either way. */
bool link_open(struct link *link);
void link_close(struct link *link);

void link_add_method(struct link *link, amqp_method_number_t id, void *method);
void link_add_content(struct link *link, amqp_basic_properties_t *properties, amqp_bytes_t body);
bool link_flush(struct link *link);

/* The frame lasts until the next call. A close or a cancel from the broker is LINK_BROKEN. */
enum link_result link_read(struct link *link, amqp_frame_t *frame, int64_t wait_us);

/* Whether a read could return a frame without a system call. */
bool link_has_input(const struct link *link);

#endif
