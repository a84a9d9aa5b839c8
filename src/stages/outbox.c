/* Rows are read in order of transaction from a cursor, which goes back only for a transaction that
 * committed late or a row that a caller held. So deleted rows are not walked again and again. */
#include "stages/outbox.h"

#include <sys/param.h>

#include "core/properties.h"
#include "core/record.h"
#include "core/units.h"
#include "runtime/timer.h"
#include "stages/admission.h"

#define NONE INT64_MAX
#define PAGE_BYTES MEGABYTE

enum {
    CROWDED_PAUSE_MS = 5,
    ASIDE_PAUSE_MS = 100
};

struct outbox {
    struct route *route;
    struct timer *timer;
    struct page page;
    struct outbox_position cursor;
    bool has_more;
    int64_t noticed_txid;
    int64_t page_txid; /* of the first row being placed */
    int64_t aside_txid;
    bool reading;
    struct placement *placement;
};

static void on_placed(void *owner, bool set_aside)
{
    struct outbox *outbox = owner;
    outbox->placement = NULL;
    if (set_aside)
        outbox->aside_txid = MIN(outbox->aside_txid, outbox->page_txid);
    timer_within_ms(outbox->timer, 0);
}

/* JSON that makes no sense as properties goes to the failed list as text, so that nothing is lost.
 */
static void keep_json(const struct outbox_row *row, struct buffer *encoded)
{
    struct buffer headers = {0};
    field_add_text(&headers, "delayd-json-headers", row->json_headers);
    field_add_text(&headers, "delayd-json-properties", row->json_properties);
    properties_encode(&(struct properties){.values[PROPERTY_HEADERS] = buffer_bytes(&headers),
                                           .values[PROPERTY_DELIVERY_MODE] = DELIVERY_PERSISTENT},
                      encoded);
    buffer_free(&headers);
}

static void place_row(struct outbox *outbox, struct outbox_row *row, struct buffer *encoded)
{
    struct error error;
    bool readable = true;
    if (!row->view.properties.data) {
        encoded->size = 0;
        readable =
            record_encode_properties(row->json_headers, row->json_properties, encoded, &error);
        if (!readable) {
            encoded->size = 0;
            keep_json(row, encoded);
        }
        row->view.properties = buffer_bytes(encoded);
    }
    admission_from_outbox(outbox->placement, outbox->route, row, readable ? NULL : error.text);
}

static void on_page(void *owner, const struct job *job)
{
    struct outbox *outbox = owner;
    struct engine *engine = outbox->route->engine;
    struct buffer encoded = {0};
    struct outbox_row row;
    outbox->reading = false;
    engine->placing_bytes -= PAGE_BYTES;
    outbox->placement = placement_new(engine, on_placed, outbox);
    pages_open_outbox(job, &outbox->page);
    while (pages_next_outbox_row(&outbox->page, &row)) {
        if (outbox->page.rows == 1)
            outbox->page_txid = row.position.txid;
        outbox->cursor = row.position;
        place_row(outbox, &row, &encoded);
    }
    outbox->has_more = !page_was_last(&outbox->page);
    buffer_free(&encoded);
    placement_commit(outbox->placement);
}

static void step(void *owner)
{
    struct outbox *outbox = owner;
    struct route *route = outbox->route;
    if (!outbox_is_quiet(outbox) || !route->running)
        return;
    if (outbox->noticed_txid != NONE) {
        if (!outbox->has_more || outbox->noticed_txid < outbox->cursor.txid)
            outbox->cursor = (struct outbox_position){outbox->noticed_txid, 0};
        outbox->noticed_txid = NONE;
        outbox->has_more = true;
    }
    if (!outbox->has_more) {
        outbox->noticed_txid = outbox->aside_txid;
        outbox->aside_txid = NONE;
        if (outbox->noticed_txid != NONE)
            timer_within_ms(outbox->timer, ASIDE_PAUSE_MS);
        return;
    }
    if (!placement_may_begin(route->engine)) {
        timer_within_ms(outbox->timer, CROWDED_PAUSE_MS);
        return;
    }
    struct job *job = job_new(on_page, outbox);
    page_limit(&outbox->page, PAGE_BYTES);
    pages_read_outbox(job, &outbox->page, route->id, outbox->cursor);
    outbox->reading = true;
    route->engine->placing_bytes += PAGE_BYTES;
    store_submit(route->engine->store, job);
}

struct outbox *outbox_new(struct route *route)
{
    struct outbox *outbox = xmalloc(sizeof *outbox);
    *outbox = (struct outbox){.route = route, .noticed_txid = NONE, .aside_txid = NONE};
    outbox->timer = timer_new(route->engine->base, step, outbox);
    return outbox;
}

void outbox_free(struct outbox *outbox)
{
    if (outbox->placement)
        placement_free(outbox->placement);
    timer_free(outbox->timer);
    free(outbox);
}

void outbox_notice(struct outbox *outbox, int64_t txid)
{
    outbox->noticed_txid = MIN(outbox->noticed_txid, txid);
    timer_within_ms(outbox->timer, 0);
}

bool outbox_is_quiet(const struct outbox *outbox)
{
    return !outbox->reading && !outbox->placement;
}
