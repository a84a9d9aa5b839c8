/* Reading a route's rows in order, a page at a time, bounded in count and in bytes. */
#ifndef DELAYD_STORE_PAGES_H
#define DELAYD_STORE_PAGES_H

#include "store/writes.h"

/* A page ends with the row that reaches either limit. */
struct page {
    int64_t most_rows;
    int64_t most_bytes;
    struct answer answer;
    int64_t rows;
    int64_t bytes;
};

/* Sets the limits for the next page, taking the size of the last one's rows as a guide. */
void page_limit(struct page *page, size_t most_bytes);

/* Once all its rows have been read: whether it ended because there were no more. */
bool page_was_last(const struct page *page);

void pages_read_messages(struct job *job, const struct page *page, int route, struct position after,
                         int64_t until_ms);
void pages_open_messages(const struct job *job, struct page *page);
bool pages_next_message(struct page *page, struct message *view);

struct outbox_row {
    struct outbox_position position;
    bool as_it_is; /* its headers ask for nothing */
    struct message view;
    /* For a view with no properties. */
    struct bytes json_headers;
    struct bytes json_properties;
};

void pages_read_outbox(struct job *job, const struct page *page, int route,
                       struct outbox_position after);
void pages_open_outbox(const struct job *job, struct page *page);
bool pages_next_outbox_row(struct page *page, struct outbox_row *row);

#endif
