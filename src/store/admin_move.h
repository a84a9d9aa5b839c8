/* Purging, retrying, dropping and importing. Each call is one short transaction. */
#ifndef DELAYD_STORE_ADMIN_MOVE_H
#define DELAYD_STORE_ADMIN_MOVE_H

#include "store/admin_scan.h"

#define ADMIN_PURGED_REASON "purged"

enum {
    ADMIN_MOST_RULES = 1000,
    ADMIN_EVERY_ROUTE = 0,
    ADMIN_DIGEST_BYTES = 32
};

struct admin_rule {
    int64_t id;
    int64_t route;
    struct filter *filter; /* the caller frees it */
};

bool admin_add_rule(struct admin *admin, int64_t route, const struct filter *filter, int64_t *id,
                    struct error *error);

/* The oldest rule after `after_id` whose sweep has not ended. Its id is 0 if there is none. */
bool admin_next_open_rule(struct admin *admin, int64_t after_id, struct admin_rule *rule,
                          struct error *error);

/* The last id that a rule applies to; 0 while the active daemon has yet to see it. */
bool admin_rule_bound(struct admin *admin, int64_t id, int64_t *last_id, struct error *error);

/* Removes a rule, unless it has got its bound. */
bool admin_withdraw_rule(struct admin *admin, int64_t id, bool *withdrawn, struct error *error);
bool admin_end_sweep(struct admin *admin, int64_t id, struct error *error);

/* Moves a page of the store or of groups to the failed list, without waiting for any lock.
 * `locked` is how many are still there because another transaction holds them. */
bool admin_purge_page(struct admin *admin, const struct admin_page *page, int64_t *locked,
                      struct error *error);

/* These take a page of failures, and say how many they moved. A failure is outdated if its key has
 * a newer message pending, or is remembered as done. */
bool admin_retry_page(struct admin *admin, const struct admin_page *page, int64_t now_ms,
                      bool outdated_too, int64_t *count, struct error *error);
bool admin_drop_page(struct admin *admin, const struct admin_page *page, int64_t *count,
                     struct error *error);

enum {
    ADMIN_BATCH_COLUMNS = 9
};

/* Messages on their way to the outbox. All zeros is an empty batch. */
struct admin_batch {
    struct array columns[ADMIN_BATCH_COLUMNS];
    size_t count;
    size_t size_bytes;
};

/* Copies the message. `digest` is an imported record's identity. */
void admin_batch_add(struct admin_batch *batch, int64_t route, struct bytes digest,
                     const struct message *message);
void admin_batch_clear(struct admin_batch *batch);

/* Stores those whose digests are new, and says how many they were. */
bool admin_import_batch(struct admin *admin, struct admin_batch *batch, int64_t *count,
                        struct error *error);

/* Retries the members of a failed bundle in its place. */
bool admin_retry_bundle(struct admin *admin, int64_t failure_id, struct admin_batch *members,
                        int64_t *count, struct error *error);

#endif
