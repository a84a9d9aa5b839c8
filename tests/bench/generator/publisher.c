#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/alloc.h"
#include "link.h"
#include "runtime/clock.h"
#include "sides.h"
#include "tally.h"

enum {
    WRITE_BYTES = 64 * 1024,
    IDLE_US = 50000,
    HEADERS_MAX = 8,
    RECORD_EXTRA_BYTES = 256
};

struct headers {
    amqp_table_entry_t entries[HEADERS_MAX];
    int count;
    char name[LABEL_BYTES + 24];
};

/* A publish is one message or one batch. Publishes are numbered across connections. */
struct publisher {
    struct tally *tally;
    const struct options *options;
    struct link link;
    int64_t per_publish, total;
    int64_t next, first_on_link, oldest_unanswered, unanswered;
    bool *answered;
    int64_t start_us;
    unsigned short seed[3];
    char *body;
};

static void add_number(struct headers *headers, const char *name, int64_t number)
{
    headers->entries[headers->count++] =
        (amqp_table_entry_t){amqp_cstring_bytes(name), {AMQP_FIELD_KIND_I64, {.i64 = number}}};
}

static void add_name(struct headers *headers, const char *name, const char *tag, int64_t number)
{
    snprintf(headers->name, sizeof headers->name, "%.6s-%" PRId64, tag, number);
    headers->entries[headers->count++] =
        (amqp_table_entry_t){amqp_cstring_bytes(name),
                             {AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes(headers->name)}}};
}

/* Fixes a number's due time, and enters it in the tally. */
static void begin_message(struct publisher *publisher, int64_t number, struct headers *headers)
{
    const struct options *options = publisher->options;
    int64_t now_us = clock_wall_us(), now_ms = now_us / 1000;
    int64_t due_ms = (options->due_ms ? options->due_ms : now_ms) + options->delay_ms +
                     (int64_t)(erand48(publisher->seed) * (double)options->spread_ms);
    bool is_from_now = !options->due_ms && !options->absolute;
    tally_publish(publisher->tally, now_us, due_ms * 1000 + (is_from_now ? now_us % 1000 : 0));
    headers->count = 0;
    if (options->absolute)
        add_number(headers, "x-delay-until", due_ms);
    else if (due_ms > now_ms)
        add_number(headers, "x-delay", due_ms - now_ms);
    if (options->as_delivered) {
        add_number(headers, "x-delay", -1);
        add_name(headers, "delayd-id", publisher->tally->model_body, now_us * 100 + number);
        add_number(headers, "delayd-due", due_ms);
    }
    if (options->keys)
        add_name(headers, "x-delay-key", publisher->tally->model_body, number);
    if (options->group) {
        add_name(headers, "x-delay-group", publisher->tally->model_body, number / options->group);
        add_number(headers, "x-delay-seq", number % options->group + 1);
        add_number(headers, "x-delay-size", options->group);
    }
}

static char *write_record(struct publisher *publisher, int64_t number, char *at)
{
    struct headers headers;
    begin_message(publisher, number, &headers);
    at = stpcpy(at, "{\"headers\":{");
    for (int i = 0; i < headers.count; i++) {
        const amqp_table_entry_t *entry = &headers.entries[i];
        at += sprintf(at, "%s\"%s\":", i ? "," : "", (char *)entry->key.bytes);
        at += entry->value.kind == AMQP_FIELD_KIND_I64
                  ? sprintf(at, "%" PRId64, entry->value.value.i64)
                  : sprintf(at, "\"%s\"", headers.name);
    }
    at = stpcpy(at, "},\"body\":\"");
    tally_write_body(publisher->tally, number, at);
    return stpcpy(at + publisher->options->size, "\"}");
}

/* The records inherit their routing key from the batch. */
static size_t write_batch(struct publisher *publisher, int64_t first)
{
    const struct options *options = publisher->options;
    char *at = publisher->body;
    for (int64_t number = first; number < first + options->batch && number < options->count;
         number++) {
        *at++ = number == first ? '[' : ',';
        at = write_record(publisher, number, at);
    }
    *at++ = ']';
    return (size_t)(at - publisher->body);
}

static amqp_bytes_t in_turn(const struct names *names, int64_t turn)
{
    return amqp_cstring_bytes(names->items[(size_t)turn % names->count]);
}

static void add_publish(struct publisher *publisher)
{
    const struct options *options = publisher->options;
    int64_t first = publisher->next * publisher->per_publish;
    int64_t turn = options->group ? first / options->group : publisher->next;
    amqp_basic_publish_t method = {.exchange = in_turn(&options->exchanges, turn),
                                   .routing_key = in_turn(&options->routing_keys, turn)};
    amqp_basic_properties_t properties = {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG,
                                          .delivery_mode = AMQP_DELIVERY_PERSISTENT};
    amqp_bytes_t body = {(size_t)options->size, publisher->body};
    struct headers headers;
    if (options->batch) {
        body.len = write_batch(publisher, first);
        properties._flags |= AMQP_BASIC_CONTENT_TYPE_FLAG;
        properties.content_type = amqp_cstring_bytes(BATCH_TYPE);
    } else {
        begin_message(publisher, first, &headers);
        tally_write_body(publisher->tally, first, publisher->body);
        properties._flags |= headers.count ? AMQP_BASIC_HEADERS_FLAG : 0;
        properties.headers = (amqp_table_t){headers.count, headers.entries};
    }
    link_add_method(&publisher->link, AMQP_BASIC_PUBLISH_METHOD, &method);
    link_add_content(&publisher->link, &properties, body);
    publisher->next++;
    publisher->unanswered++;
}

static void settle(struct publisher *publisher, uint64_t tag, bool multiple, bool confirmed)
{
    int64_t last = publisher->first_on_link + (int64_t)tag - 1, now_us = clock_wall_us();
    for (int64_t i = multiple ? publisher->oldest_unanswered : last;
         i <= last && i < publisher->next; i++) {
        if (publisher->answered[i])
            continue;
        publisher->answered[i] = true;
        publisher->unanswered--;
        if (confirmed)
            tally_confirm(publisher->tally, i * publisher->per_publish, publisher->per_publish,
                          now_us);
    }
    if (multiple)
        publisher->oldest_unanswered = last + 1;
}

static bool read_answers(struct publisher *publisher, int64_t wait_us)
{
    do {
        amqp_frame_t frame;
        enum link_result result = link_read(&publisher->link, &frame, wait_us);
        if (result != LINK_FRAME)
            return result == LINK_QUIET;
        if (frame.frame_type != AMQP_FRAME_METHOD)
            continue;
        const amqp_method_t *method = &frame.payload.method;
        if (method->id == AMQP_BASIC_ACK_METHOD) {
            const amqp_basic_ack_t *ack = method->decoded;
            settle(publisher, ack->delivery_tag, ack->multiple, true);
        } else if (method->id == AMQP_BASIC_NACK_METHOD) {
            const amqp_basic_nack_t *nack = method->decoded;
            settle(publisher, nack->delivery_tag, nack->multiple, false);
        }
    } while (link_has_input(&publisher->link));
    return true;
}

static bool has_more(const struct publisher *publisher)
{
    return publisher->next < publisher->total && !publisher->tally->stop_publishing;
}

/* How long to wait before the next publish; 0 if its time has come. */
static int64_t pause_us(const struct publisher *publisher)
{
    const struct options *options = publisher->options;
    if (!has_more(publisher) || publisher->unanswered >= options->window)
        return IDLE_US;
    if (!options->rate)
        return 0;
    int64_t left_us = publisher->start_us - clock_monotonic_us() +
                      publisher->next * publisher->per_publish * 1000000 / options->rate;
    if (left_us <= 0)
        return 0;
    /* rabbitmq-c waits in whole milliseconds, and would spin through the last part of one. */
    return left_us < IDLE_US ? left_us + 1000 : IDLE_US;
}

static bool publish_on_link(struct publisher *publisher)
{
    publisher->first_on_link = publisher->oldest_unanswered = publisher->next;
    if (!publisher->next)
        publisher->start_us = clock_monotonic_us();
    while (!publisher->tally->stop && (has_more(publisher) || publisher->unanswered)) {
        while (publisher->link.unsent_bytes < WRITE_BYTES && !pause_us(publisher))
            add_publish(publisher);
        if (!link_flush(&publisher->link) || !read_answers(publisher, pause_us(publisher)))
            return false;
    }
    return true;
}

void *publisher_run(void *shared)
{
    struct tally *tally = shared;
    const struct options *options = tally->options;
    struct publisher publisher = {.tally = tally,
                                  .options = options,
                                  .link = {.urls = &options->urls},
                                  .per_publish = options->batch ? options->batch : 1};
    publisher.total = (options->count + publisher.per_publish - 1) / publisher.per_publish;
    publisher.answered = xcalloc((size_t)publisher.total, sizeof *publisher.answered);
    publisher.body =
        xcalloc((size_t)publisher.per_publish, (size_t)options->size + RECORD_EXTRA_BYTES);
    while (options->queues.count && !tally->consuming && !tally->stop)
        usleep(1000);
    while (!tally->stop && has_more(&publisher)) {
        if (link_open(&publisher.link) &&
            amqp_confirm_select(publisher.link.connection, LINK_CHANNEL))
            tally->publisher_breaks += !publish_on_link(&publisher);
        publisher.unanswered = 0;
        link_close(&publisher.link);
    }
    free(publisher.answered);
    free(publisher.body);
    return NULL;
}
