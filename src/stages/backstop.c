/* Receipts have a connection of their own, which is never paused or blocked, so time spent
 * listening on it is time in which a receipt would have been heard. It runs for as long as any row
 * is fed, even if no route uses the plugin any more. */
#include "stages/backstop.h"

#include <inttypes.h>
#include <sys/param.h>

#include "runtime/clock.h"
#include "runtime/log.h"
#include "stages/nodes.h"
#include "stages/topology.h"

enum {
    PREFETCH = 200,
    CHECK_MS = 250,
    /* How long receipts wait for a node to show that it has not restarted. */
    DOUBT_MS = 5000,
    RECALL_ROWS = 2000
};

struct backstop {
    struct engine *engine;
    struct link *link;
    struct channel *channel;
    int64_t listening_since_ms;
    bool counted;
    int64_t load;

    struct rows returned;
    struct rows enclosing; /* opening and closing notes */
    struct rows recalled;
    bool gave_back; /* since hand-offs were last forgotten */
    uint64_t read_tag;
    uint64_t writing_tag; /* 0 if the channel has closed since */
    size_t unacknowledged;
    bool writing;
    int64_t crowded_ms; /* when half a prefetch was last waiting */
    int64_t newest_ms;  /* the fire time of the last receipt read */

    int64_t checked_ms;
    int64_t clear_before_ms; /* no receipt is expected before this */
    int64_t checking_until_ms;
    int64_t overdue_rows;
};

static void on_tally(void *owner, const struct fed_tally *tally)
{
    struct backstop *backstop = owner;
    struct route *route = engine_route(backstop->engine, tally->route);
    backstop->load += tally->change;
    nodes_add_load(backstop->engine->nodes, tally->node, tally->change);
    backstop->gave_back |= tally->recalled;
    if (!tally->recalled || !route)
        return;
    route_rewind(route, (struct position){tally->first_fire_ms, 0});
    if (!tally->overdue)
        return;
    route->metrics->backstopped += (uint64_t)-tally->change;
    backstop->overdue_rows -= tally->change;
    log_warning("route %s: no receipt came from the plugin at %s for %" PRId64
                " messages; the backstop sends them",
                route->name, tally->node, -tally->change);
}

static void write_news(struct backstop *backstop);

static void on_written(void *owner, const struct job *job)
{
    struct backstop *backstop = owner;
    backstop->writing = false;
    backstop->counted = true;
    backstop->overdue_rows = 0;
    fed_each_tally(job, on_tally, backstop);
    if (backstop->overdue_rows == RECALL_ROWS)
        backstop->checked_ms = 0;
    else if (backstop->checking_until_ms)
        backstop->clear_before_ms = backstop->checking_until_ms;
    if (backstop->writing_tag)
        channel_ack(backstop->channel, backstop->writing_tag);
    write_news(backstop);
}

/* While receipts come thick and fast, the overdue ones may be among those still to be read, unless
 * later ones have been. */
static bool check_is_due(const struct backstop *backstop, int64_t until_ms)
{
    int64_t now_ms = clock_monotonic_ms();
    return backstop->load > 0 && channel_is_ready(backstop->channel) &&
           now_ms - backstop->listening_since_ms >= backstop->engine->config->plugin.grace_ms &&
           now_ms - backstop->checked_ms >= CHECK_MS &&
           (now_ms - backstop->crowded_ms >= CHECK_MS || backstop->newest_ms > until_ms);
}

static void add_receipts(struct backstop *backstop, struct job *job, struct bytes doubted)
{
    if (backstop->unacknowledged >= PREFETCH / 2)
        backstop->crowded_ms = clock_monotonic_ms();
    fed_hear(job, &backstop->enclosing);
    fed_vouch(job, &backstop->returned, doubted);
    int64_t until_ms = clock_wall_ms() - backstop->engine->config->plugin.grace_ms;
    if (check_is_due(backstop, until_ms)) {
        backstop->checked_ms = clock_monotonic_ms();
        backstop->checking_until_ms = until_ms;
        fed_recall_overdue(job, backstop->clear_before_ms, until_ms, RECALL_ROWS);
    }
    backstop->writing_tag = backstop->read_tag;
    backstop->read_tag = 0;
    backstop->unacknowledged = 0;
}

static void write_news(struct backstop *backstop)
{
    struct engine *engine = backstop->engine;
    if (backstop->writing)
        return;
    struct job *job = job_new(on_written, backstop);
    struct buffer doubted = {0};
    int64_t doubt_ms = nodes_list_doubted(engine->nodes, &doubted);
    bool patient =
        doubt_ms && clock_monotonic_ms() - MAX(doubt_ms, backstop->listening_since_ms) < DOUBT_MS;
    backstop->checking_until_ms = 0;
    backstop->writing_tag = 0;
    if (backstop->gave_back)
        fed_forget_hand_offs(job);
    backstop->gave_back = false;
    fed_recall(job, &backstop->recalled);
    if (!engine->stopping && !patient)
        add_receipts(backstop, job, buffer_bytes(&doubted));
    buffer_free(&doubted);
    backstop->writing = job->statement_count > 0;
    if (backstop->writing) {
        store_submit(engine->store, job);
        return;
    }
    job_free(job);
    if (backstop->writing_tag)
        channel_ack(backstop->channel, backstop->writing_tag);
}

static void on_open(void *owner, struct channel *channel)
{
    struct backstop *backstop = owner;
    const char *daemon = backstop->engine->config->name;
    topology_declare_receipts_queue(channel, daemon);
    declare_consumer(channel, name_receipts_queue(daemon).text, PREFETCH);
}

static void on_ready(void *owner)
{
    struct backstop *backstop = owner;
    backstop->listening_since_ms = clock_monotonic_ms();
}

static void on_close(void *owner, const struct closure *closure)
{
    struct backstop *backstop = owner;
    backstop->read_tag = backstop->writing_tag = 0;
    rows_free(&backstop->returned);
    rows_free(&backstop->enclosing);
    engine_log_closure("queue", name_receipts_queue(backstop->engine->config->name).text, closure);
}

static void on_message(void *owner, const struct envelope *envelope, struct message *message)
{
    (void)envelope;
    struct backstop *backstop = owner;
    struct note note = note_read(message->body);
    backstop->read_tag = message->tag;
    free(message);
    if (note.kind == NOTE_RECEIPT) {
        fed_add_receipt(&backstop->returned, note.receipt);
        backstop->newest_ms = note.receipt.fire_ms;
    } else if (note.kind == NOTE_OPENING || note.kind == NOTE_CLOSING) {
        fed_add_note(&backstop->enclosing, note.receipt.id, note.kind == NOTE_CLOSING);
    } else if (note.kind == NOTE_PROBE) {
        nodes_probe_returned(backstop->engine->nodes, note.receipt);
    }
    if (++backstop->unacknowledged >= PREFETCH / 2)
        write_news(backstop);
}

static const struct channel_handlers handlers = {
    .on_open = on_open, .on_ready = on_ready, .on_close = on_close, .on_message = on_message};

struct backstop *backstop_new(struct engine *engine)
{
    struct backstop *backstop = xcalloc(1, sizeof *backstop);
    backstop->engine = engine;
    backstop->writing = true;
    struct job *job = job_new(on_written, backstop);
    fed_forget_hand_offs(job);
    fed_count(job);
    store_submit(engine->store, job);
    return backstop;
}

void backstop_free(struct backstop *backstop)
{
    channel_free(backstop->channel);
    if (backstop->link)
        link_free(backstop->link);
    rows_free(&backstop->returned);
    rows_free(&backstop->enclosing);
    rows_free(&backstop->recalled);
    free(backstop);
}

void backstop_tick(struct backstop *backstop)
{
    struct engine *engine = backstop->engine;
    if (!backstop->link && !engine->stopping &&
        (backstop->load > 0 || nodes_are_wanted(engine->nodes))) {
        backstop->link = link_new(engine->base, engine->config, ANY_NODE, "receipts", NULL, NULL);
        backstop->channel = channel_new(backstop->link, &handlers, backstop);
    }
    if (backstop->link)
        write_news(backstop);
}

int64_t backstop_listening_since_ms(const struct backstop *backstop)
{
    return channel_is_ready(backstop->channel) ? backstop->listening_since_ms : 0;
}

bool backstop_knows_load(const struct backstop *backstop)
{
    return backstop->counted;
}

void backstop_expect(struct backstop *backstop, const char *node, struct receipt receipt,
                     int64_t count)
{
    on_tally(backstop, &(struct fed_tally){.node = node, .change = count});
    /* These can only be earlier if the clock has stepped back. */
    backstop->clear_before_ms = MIN(backstop->clear_before_ms, receipt.fire_ms);
    backstop->checking_until_ms = MIN(backstop->checking_until_ms, receipt.fire_ms);
}

void backstop_recall(struct backstop *backstop, struct receipt receipt)
{
    fed_add_receipt(&backstop->recalled, receipt);
}

bool backstop_is_quiet(const struct backstop *backstop)
{
    return !backstop->writing && backstop->recalled.count == 0;
}

bool backstop_close(struct backstop *backstop)
{
    return !backstop->link || link_close(backstop->link);
}
