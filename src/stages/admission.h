/* Reads what a new message asks for, and has it placed or failed. */
#ifndef DELAYD_STAGES_ADMISSION_H
#define DELAYD_STAGES_ADMISSION_H

#include "stages/placement.h"
#include "store/pages.h"

/* Takes over a producer's message, or a batch of them. `received_ms` must be set. */
void admission_from_broker(struct placement *placement, struct route *route,
                           struct message *message);

/* Moves a row out of the outbox; to the failed list, if there is an `objection`. */
void admission_from_outbox(struct placement *placement, struct route *route,
                           const struct outbox_row *row, const char *objection);

#endif
