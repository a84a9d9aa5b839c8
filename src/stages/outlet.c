/* Any other kind of exchange would deliver at once, and the target can be replaced at any time. So
 * each hand-off begins by declaring the target's type: if that is wrong, the broker closes the
 * channel and drops what follows, and the rows are recalled. The declaration lacks the argument
 * that creating such an exchange needs, so it never creates one. It also fails for a target with an
 * alternate exchange, which would get its copy at once.
 *
 * If the channel closes later, the closing note is never sent, and the backstop delivers the rows.
 * sql/007_hand_offs.sql says what the opening and closing notes prove.
 */
#include "stages/outlet.h"

#include <sys/param.h>

#include "amqp/declare.h"
#include "runtime/clock.h"
#include "runtime/log.h"
#include "stages/backstop.h"
#include "stages/feed.h"

enum {
    FIRST_VERSION_THAT_LOSES_TOPICS = 402,
    /* The opening note's delay. A hand-off that outlasts it is repeated, and so is one whose note
     * falls due while the node is down. */
    SHORTEST_OPENING_MS = 1000,
    LONGEST_OPENING_MS = 3000
};

struct outlet {
    struct route *route;
    struct link *link;
    struct channel *channel;
    int64_t receipt_id; /* of the hand-off that is being prepared or sent, or 0 */
    bool handing_off;
    struct buffer unchecked; /* the receipts sent since the type was last confirmed */
    struct error complaint;  /* the last one logged */
    struct outgoing outgoing;
};

static void check_type(void *owner, struct channel *channel)
{
    struct outlet *outlet = owner;
    declare_exchange(channel, outlet->route->config->target, DELAYED_EXCHANGE_TYPE, NULL);
}

/* The passive declaration comes first for the sake of its plainer error. */
static void on_open(void *owner, struct channel *channel)
{
    struct outlet *outlet = owner;
    if (!outlet->route->config->plugin)
        return;
    declare_exchange_exists(channel, outlet->route->config->target);
    check_type(outlet, channel);
}

/* There the plugin finds no binding of a topic exchange, and silently drops what falls due. */
static bool would_drop_all(const struct outlet *outlet)
{
    const char *type = outlet->route->config->target_type;
    return type && strcmp(type, "topic") == 0 &&
           link_broker_version(outlet->link) >= FIRST_VERSION_THAT_LOSES_TOPICS;
}

static void warn_of_not_feeding(const struct outlet *outlet, const char *why)
{
    log_warning("route %s is not feeding the plugin at %s, and uses its own timers: %s",
                outlet->route->name, link_node(outlet->link)->label, why);
}

static void on_ready(void *owner)
{
    struct outlet *outlet = owner;
    if (would_drop_all(outlet))
        warn_of_not_feeding(outlet, "from RabbitMQ 4.2 on, the plugin cannot route by topic");
    outlet->complaint.text[0] = '\0';
    feed_scan(outlet->route->engine->feed);
}

static void on_reply(void *owner, uint32_t method, const void *reply)
{
    (void)method;
    (void)reply;
    struct outlet *outlet = owner;
    outlet->unchecked.size = 0;
    feed_wake(outlet->route->engine->feed);
}

static void on_close(void *owner, const struct closure *closure)
{
    struct outlet *outlet = owner;
    struct route *route = outlet->route;
    const struct receipt *receipts = (const struct receipt *)outlet->unchecked.data;
    if (closure->method == AMQP_EXCHANGE_DECLARE_METHOD)
        for (size_t i = 0; i < outlet->unchecked.size / sizeof *receipts; i++)
            backstop_recall(route->engine->backstop, receipts[i]);
    outlet->unchecked.size = 0;
    if (closure->whole_link || strcmp(closure->why.text, outlet->complaint.text) == 0)
        return;
    outlet->complaint = closure->why;
    warn_of_not_feeding(outlet, closure->why.text);
}

static const struct channel_handlers handlers = {
    .on_open = on_open, .on_reply = on_reply, .on_ready = on_ready, .on_close = on_close};

struct outlet *outlet_new(struct route *route, struct link *link)
{
    struct outlet *outlet = xcalloc(1, sizeof *outlet);
    outlet->route = route;
    outlet->link = link;
    outlet->channel = channel_new(link, &handlers, outlet);
    return outlet;
}

void outlet_free(struct outlet *outlet)
{
    channel_free(outlet->channel);
    buffer_free(&outlet->unchecked);
    outgoing_free(&outlet->outgoing);
    free(outlet);
}

bool outlet_is_ready(const struct outlet *outlet)
{
    return outlet && channel_is_ready(outlet->channel) && outlet->route->config->plugin &&
           !would_drop_all(outlet);
}

bool outlet_is_busy(const struct outlet *outlet)
{
    return outlet && channel_is_ready(outlet->channel) && !channel_is_settled(outlet->channel);
}

/* A message that cannot be sent is left to the sprint to fail, and takes its neighbours along. */
static bool can_send(struct outlet *outlet, const struct sender *sender,
                     const struct message_list *messages)
{
    struct error ignored;
    for (const struct message *message = messages->first; message; message = message->next)
        if (!outgoing_prepare(&outlet->outgoing, sender, message, INT64_MAX, &ignored))
            return false;
    return true;
}

/* A receipt travels on its route's channel, so routes do not share one. */
struct receipt outlet_receipt_for(struct outlet *outlet, int64_t fire_ms)
{
    if (!outlet->receipt_id)
        outlet->receipt_id = engine_new_id(outlet->route->engine);
    return (struct receipt){receipt_fire_ms(fire_ms), outlet->receipt_id};
}

static void send_note(struct outlet *outlet, enum note_kind kind, int64_t fire_ms, int64_t delay_ms)
{
    note_send(outlet->channel, outlet->route->engine->config->name,
              (struct note){kind, {fire_ms, outlet->receipt_id}}, delay_ms);
}

void outlet_send(struct outlet *outlet, const struct message_list *messages, struct receipt receipt)
{
    struct route *route = outlet->route;
    struct outgoing *outgoing = &outlet->outgoing;
    struct sender sender = route_sender(route, outlet->link);
    if (!outlet_is_ready(outlet) || !can_send(outlet, &sender, messages)) {
        backstop_recall(route->engine->backstop, receipt);
        return;
    }
    int64_t now_ms = clock_wall_ms();
    /* No receipt may come back before the opening note. */
    int64_t receipt_delay_ms = MAX(receipt.fire_ms - now_ms, SHORTEST_OPENING_MS + 1);
    if (!outlet->handing_off) {
        check_type(outlet, outlet->channel);
        send_note(outlet, NOTE_OPENING, 0, MIN(receipt_delay_ms - 1, LONGEST_OPENING_MS));
    }
    outlet->handing_off = true;
    buffer_add(&outlet->unchecked, bytes_at(&receipt, sizeof receipt));
    for (const struct message *message = messages->first; message; message = message->next) {
        struct error checked;
        outgoing_prepare(outgoing, &sender, message, MAX(message->fire_ms - now_ms, 1), &checked);
        channel_publish(outlet->channel,
                        &(struct publication){outgoing->exchange, outgoing->routing_key, false,
                                              buffer_bytes(&outgoing->properties), message->body});
        route->metrics->fed++;
    }
    send_note(outlet, NOTE_RECEIPT, receipt.fire_ms, receipt_delay_ms);
}

/* A channel works in order, so the declaration's answer shows that the plugin has taken everything.
 */
void outlet_finish(struct outlet *outlet)
{
    if (outlet->handing_off) {
        send_note(outlet, NOTE_CLOSING, 0, 1);
        declare_exchange_exists(outlet->channel, outlet->route->config->target);
    }
    outlet->handing_off = false;
    outlet->receipt_id = 0;
}
