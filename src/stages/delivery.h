/* A route's channel to its target: publishes, and learns what became of each publish. */
#ifndef DELAYD_STAGES_DELIVERY_H
#define DELAYD_STAGES_DELIVERY_H

#include "stages/route.h"

struct delivery *delivery_new(struct route *route);
void delivery_free(struct delivery *delivery);

/* Opens or closes the channel, as the route runs or stops, and replaces one that is spoilt. */
void delivery_tick(struct delivery *delivery);

/* Looks for the target, so that one that is missing is reported or declared before it is needed. */
void delivery_declare(struct delivery *delivery);

/* Why nothing at all can be sent now, if that is so. */
enum wait delivery_wait(const struct delivery *delivery);

/* Whether this message may be sent next, given what is still unconfirmed. */
bool delivery_takes(const struct delivery *delivery, const struct message *message);
size_t delivery_unconfirmed(const struct delivery *delivery);

/* Makes one publish from the front of `run`, and leaves there what does not fit. */
void delivery_send(struct delivery *delivery, struct message_list *run);

#endif
