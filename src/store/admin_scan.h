/* Finding messages, a bounded page at a time. No lock is held between pages. */
#ifndef DELAYD_STORE_ADMIN_SCAN_H
#define DELAYD_STORE_ADMIN_SCAN_H

#include "core/filter.h"
#include "store/admin_query.h"

enum admin_place {
    ADMIN_PLUGIN,
    ADMIN_STORE,
    ADMIN_GROUP,
    ADMIN_OUTBOX,
    ADMIN_FAILED
};

enum {
    ADMIN_WHOLE_BODY = INT32_MAX
};

/* Of the conditions after `filter`, those that are zero do not apply. */
struct admin_selection {
    enum admin_place place;
    int64_t route;
    int64_t body_bytes; /* how much of each body to fetch */
    const struct filter *filter;
    int64_t last_id; /* a purge's bound, which also leaves out what is being sent */
    const char *reason;
    int64_t failed_since_us;
    int64_t failed_before_us;
};

struct admin_row {
    /* In the outbox `id` is 0 and `tag` is the row's number. `properties` are absent there if the
     * JSON that they were given as makes no sense; the daemon will fail such a message. */
    struct message message;
    int64_t body_size;
    struct bytes group;
    const char *reason;
    int64_t failed_us;
};

/* Valid during the visit. */
struct admin_page {
    const struct admin_selection *selection;
    const struct admin_row *rows;
    size_t count;
    bool enough; /* set by the visitor to end the scan */
};

typedef bool admin_visitor(void *context, struct admin_page *page, struct error *error);

/* As the view `pending` names it. */
const char *admin_place_name(enum admin_place place);

/* Visits the matches in the order of the table's primary key. No page is empty. */
bool admin_scan(struct admin *admin, const struct admin_selection *selection, admin_visitor *visit,
                void *context, struct error *error);

/* Adds the number of matches to `count`. */
bool admin_count(struct admin *admin, const struct admin_selection *selection, int64_t *count,
                 struct error *error);

#endif
