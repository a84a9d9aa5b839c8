/* Drains a route's rows from the outbox, where SQL callers and delayctl put them. */
#ifndef DELAYD_STAGES_OUTBOX_H
#define DELAYD_STAGES_OUTBOX_H

#include "stages/route.h"

struct outbox *outbox_new(struct route *route);
void outbox_free(struct outbox *outbox);

/* There may be rows from transaction `txid` on. */
void outbox_notice(struct outbox *outbox, int64_t txid);
bool outbox_is_quiet(const struct outbox *outbox);

#endif
