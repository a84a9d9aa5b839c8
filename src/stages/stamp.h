/* With trust_timestamp, takes arrival times from the broker's `timestamp_in_ms` header, but only
 * after seeing the broker overwrite one: otherwise a copied header would make a message early. */
#ifndef DELAYD_STAGES_STAMP_H
#define DELAYD_STAGES_STAMP_H

#include "stages/engine.h"

struct stamp *stamp_new(struct engine *engine);
void stamp_free(struct stamp *stamp);

/* Tries the broker again, and measures its clock against this one. */
void stamp_check(struct stamp *stamp);

/* False until the first try has ended. Intakes wait for that, so that a backlog benefits. */
bool stamp_is_known(const struct stamp *stamp);

/* May move the message's `received_ms` back. */
void stamp_apply(const struct stamp *stamp, struct message *message);

#endif
