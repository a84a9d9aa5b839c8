/* What the sprint writes: claims before it sends, and what became of each message afterwards. */
#ifndef DELAYD_STORE_OUTCOMES_H
#define DELAYD_STORE_OUTCOMES_H

#include "store/runs.h"

/* The answer lists those that were not claimed. */
void outcomes_claim(struct job *job, int route, struct runs *positions);
struct answer outcomes_claim_answer(const struct job *job);

/* If it is not `gone`, it may be claimed later. */
bool outcomes_next_unclaimed(struct answer *answer, struct position *position, bool *gone);

/* All zeros is empty. */
struct outcomes {
    struct runs delivered;
    struct rows delivered_ids;
    struct runs delivered_keyed;
    struct rows undelivered;
};

/* `purging`: a purge may have put it in the failed list while it was being sent. */
void outcomes_delivered(struct outcomes *outcomes, const struct message *message, bool purging);

/* With a reason it is failed, and otherwise it fires again at `next_ms`. So do the ids after its
 * own, up to `last_id`. */
void outcomes_undelivered(struct outcomes *outcomes, const struct message *message, int64_t last_id,
                          int64_t next_ms, const char *reason);
void outcomes_submit(struct outcomes *outcomes, struct job *job, int route, int64_t keys_until_ms);

/* Calls `busy` for each message that was locked, and so is still as it was. */
void outcomes_each_busy(const struct job *job, void (*busy)(void *owner, struct position position),
                        void *owner);

#endif
