/* The witness is a transient message in a classic queue on that node, which only a restart removes.
 */
#include "stages/witness.h"

#include "runtime/clock.h"
#include "stages/receipt.h"
#include "stages/topology.h"

enum {
    /* Time enough for the queues to elect their leaders. */
    UNSETTLED_MS = 5000
};

struct witness {
    struct engine *engine;
    struct channel *channel;
    const char *label;
    struct name queue;
    bool present;
    bool disowning;
    bool is_stale; /* the channel has closed since the disowning began */
    int64_t doubt_since_ms;
};

/* The rows stay, but no receipt matches them any more, so the backstop will send them. */
static void disown(struct engine *engine, const char *label, job_done *done, void *owner)
{
    struct job *job = job_new(done, owner);
    fed_disown(job, label, receipt_fire_ms(clock_wall_ms() + UNSETTLED_MS));
    store_submit(engine->store, job);
}

static void on_ready(void *owner);

static void on_disowned(void *owner, const struct job *job)
{
    (void)job;
    struct witness *witness = owner;
    witness->disowning = false;
    if (!channel_is_ready(witness->channel))
        return;
    if (witness->is_stale) {
        on_ready(witness);
        return;
    }
    topology_send(witness->channel, witness->engine->config->name, bytes_of(witness->queue.text),
                  (struct bytes){0}, bytes_of(""), false);
    witness->doubt_since_ms = 0;
}

static void on_open(void *owner, struct channel *channel)
{
    struct witness *witness = owner;
    witness->is_stale = true;
    topology_declare_witness(channel, witness->engine->config->name, witness->queue.text);
}

static void on_reply(void *owner, uint32_t method, const void *reply)
{
    struct witness *witness = owner;
    if (method == AMQP_QUEUE_DECLARE_OK_METHOD)
        witness->present = ((const amqp_queue_declare_ok_t *)reply)->message_count > 0;
}

static void on_ready(void *owner)
{
    struct witness *witness = owner;
    if (witness->present) {
        witness->doubt_since_ms = 0;
    } else if (!witness->disowning) {
        witness->disowning = true;
        witness->is_stale = false;
        disown(witness->engine, witness->label, on_disowned, witness);
    }
}

static void on_close(void *owner, const struct closure *closure)
{
    struct witness *witness = owner;
    engine_log_closure("queue", witness->queue.text, closure);
}

static const struct channel_handlers handlers = {
    .on_open = on_open, .on_reply = on_reply, .on_ready = on_ready, .on_close = on_close};

struct witness *witness_new(struct engine *engine, struct link *link)
{
    struct witness *witness = xmalloc(sizeof *witness);
    const char *label = link_node(link)->label;
    *witness = (struct witness){.engine = engine,
                                .label = label,
                                .queue = name_witness_queue(engine->config->name, label),
                                .doubt_since_ms = clock_monotonic_ms()};
    witness->channel = channel_new(link, &handlers, witness);
    return witness;
}

void witness_free(struct witness *witness)
{
    channel_free(witness->channel);
    free(witness);
}

void witness_doubt(struct witness *witness)
{
    if (witness->doubt_since_ms)
        return;
    witness->doubt_since_ms = clock_monotonic_ms();
    /* What the other nodes fire meanwhile is dropped too, by queues whose leader was there. */
    if (witness->engine->config->amqp.node_count > 1)
        disown(witness->engine, "", NULL, NULL);
}

int64_t witness_doubt_since_ms(const struct witness *witness)
{
    return witness->doubt_since_ms;
}

bool witness_is_quiet(const struct witness *witness)
{
    return !witness->disowning;
}
