/* Finds out whether a node has restarted, even while no daemon was there to see it.
 *
 * A plugin fires overdue messages as its node boots, before quorum queues have leaders, and they
 * are dropped. Their receipts may get through all the same, so those must not be believed.
 */
#ifndef DELAYD_STAGES_WITNESS_H
#define DELAYD_STAGES_WITNESS_H

#include "stages/engine.h"

struct witness *witness_new(struct engine *engine, struct link *link);
void witness_free(struct witness *witness);

/* The node could not be reached, so it may be restarting. */
void witness_doubt(struct witness *witness);

/* When the doubt began, monotonic; 0 if the node's receipts can be believed. */
int64_t witness_doubt_since_ms(const struct witness *witness);
bool witness_is_quiet(const struct witness *witness);

#endif
