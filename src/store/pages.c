#include "store/pages.h"

#include <sys/param.h>

enum {
    MOST_ROWS = 2000,
    LEAST_ROWS = 16
};

/* The constant stands for the rest of message_cost(). Sizes are known without reading the values.
 */
#define ROW_BYTES "coalesce(octet_length(properties), 0) + octet_length(body) + 200"

/* $1 and $2 are the limits. */
#define PAGE_OF(columns, rows, order)                                                              \
    "SELECT through, " columns " FROM ("                                                           \
    " SELECT *, sum(size) OVER (ORDER BY " order " ROWS UNBOUNDED PRECEDING) AS through"           \
    " FROM (" rows " ORDER BY " order " LIMIT $1::bigint) limited) summed"                         \
    " WHERE through - size < $2::bigint"

static const char read_messages[] =
    PAGE_OF(MESSAGE_COLUMNS,
            "SELECT *, " ROW_BYTES " AS size FROM message WHERE route = $3::bigint"
            " AND (fire_ms, id) > ($4::bigint, $5::bigint) AND fire_ms <= $6::bigint",
            "fire_ms, id");

static const char read_outbox[] = PAGE_OF(
    "txid, seq, action IN ('restore', 'done', 'remember'), headers_text, properties_text,"
    " due_ms, received_ms, first_id, recheck_ms, key, routing_key, properties, body",
    "SELECT *, json_headers::text AS headers_text, json_properties::text AS properties_text,"
    " " ROW_BYTES " + coalesce(octet_length(json_headers::text), 0)"
    " + coalesce(octet_length(json_properties::text), 0) AS size FROM outbox"
    " WHERE route = $3::bigint AND (txid, seq) > ($4::xid8, $5::bigint)",
    "txid, seq");

void page_limit(struct page *page, size_t most_bytes)
{
    int64_t row_bytes = page->rows ? page->bytes / page->rows : 1;
    int64_t likely_rows = 2 * (int64_t)most_bytes / MAX(row_bytes, 1);
    *page = (struct page){.most_rows = MAX(LEAST_ROWS, MIN(likely_rows, MOST_ROWS)),
                          .most_bytes = (int64_t)most_bytes};
}

bool page_was_last(const struct page *page)
{
    return page->rows < page->most_rows && page->bytes < page->most_bytes;
}

static void begin(struct job *job, const char *sql, const struct page *page, int route)
{
    job_add(job, sql);
    job_number(job, page->most_rows);
    job_number(job, page->most_bytes);
    job_number(job, route);
    job->weight_bytes += (size_t)page->most_bytes;
}

static bool next_row(struct page *page)
{
    if (!answer_next(&page->answer))
        return false;
    page->rows++;
    page->bytes = answer_number(&page->answer);
    return true;
}

void pages_read_messages(struct job *job, const struct page *page, int route, struct position after,
                         int64_t until_ms)
{
    begin(job, read_messages, page, route);
    job_position(job, after);
    job_number(job, until_ms);
}

void pages_open_messages(const struct job *job, struct page *page)
{
    page->answer = job_answer(job, read_messages);
}

bool pages_next_message(struct page *page, struct message *view)
{
    if (!next_row(page))
        return false;
    *view = answer_message(&page->answer);
    return true;
}

void pages_read_outbox(struct job *job, const struct page *page, int route,
                       struct outbox_position after)
{
    begin(job, read_outbox, page, route);
    job_number(job, after.txid);
    job_number(job, after.seq);
}

void pages_open_outbox(const struct job *job, struct page *page)
{
    page->answer = job_answer(job, read_outbox);
}

bool pages_next_outbox_row(struct page *page, struct outbox_row *row)
{
    struct answer *answer = &page->answer;
    if (!next_row(page))
        return false;
    *row = (struct outbox_row){0};
    row->position.txid = answer_number(answer);
    row->position.seq = answer_number(answer);
    row->as_it_is = answer_number(answer);
    row->json_headers = answer_bytes(answer);
    row->json_properties = answer_bytes(answer);
    row->view.due_ms = answer_number(answer);
    row->view.received_ms = answer_number(answer);
    row->view.first_id = answer_number(answer);
    row->view.recheck_ms = answer_number(answer);
    row->view.key = answer_bytes(answer);
    row->view.routing_key = answer_bytes(answer);
    row->view.properties = answer_bytes(answer);
    row->view.body = answer_bytes(answer);
    return true;
}
