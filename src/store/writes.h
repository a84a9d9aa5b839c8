/* Everything that one placement writes. Values are copied as they are added. */
#ifndef DELAYD_STORE_WRITES_H
#define DELAYD_STORE_WRITES_H

#include "core/request.h"
#include "store/runs.h"

/* Where a row is in the outbox; all zeros for a message that came through the broker. */
struct outbox_position {
    int64_t txid;
    int64_t seq;
};

/* All zeros is empty. */
struct writes {
    struct rows plain;
    struct rows keyed;
    struct rows members;
    struct rows failures;
    struct runs drained;
    int drained_route;
    struct rows bundles;
    struct rows returned;
    bool may_repeat; /* some plain messages may be stored already */
};

void writes_plain(struct writes *writes, int route, const struct message *message);

/* For one from the outbox, this also takes its row, whose own action is the one that counts; and
 * given a `reason`, fails it, unless it has been cancelled since it was read. */
void writes_keyed(struct writes *writes, int route, const struct message *message,
                  enum action action, struct outbox_position origin, int64_t key_memory_ms,
                  const char *reason);

/* The `group_size` ids after the message's own must be left unused. */
void writes_member(struct writes *writes, int route, const struct message *message,
                   const struct request *request, const struct route_config *config);
void writes_failure(struct writes *writes, int route, const struct message *message,
                    const char *reason);

/* Deletes a row of the outbox. All that one placement drains are of one route. */
void writes_drained(struct writes *writes, int route, struct outbox_position origin);

/* Counts a bundle into the tiers, or out of them. */
void writes_bundle(struct writes *writes, int route, int64_t id, int64_t returns_ms,
                   const struct message_list *members);
void writes_bundle_returned(struct writes *writes, int64_t id);

/* Moves all of it into the job. */
void writes_submit(struct writes *writes, struct job *job, int64_t now_ms);
void writes_free(struct writes *writes);

enum keyed_outcome {
    KEYED_LEFT,  /* not stored: an action, or a message that was not wanted */
    KEYED_ASIDE, /* still in the outbox, where a caller holds it */
    KEYED_FAILED,
    KEYED_WITHDRAWN /* an earlier message, now deleted */
};

struct keyed_report {
    enum keyed_outcome outcome;
    int route;
    struct position position;
    const char *reason;
};

/* Keyed messages that are not reported were stored. Those that were not come in order of id. */
struct answer writes_keyed_answer(const struct job *job);
bool writes_next_keyed(struct answer *answer, struct keyed_report *report);

/* Members of groups now complete. One with no body was too much to send back; no id is a failure.
 */
struct answer writes_released_answer(const struct job *job);
bool writes_next_released(struct answer *answer, int *route, struct message *view);

#endif
