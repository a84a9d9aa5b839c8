/* A channel on which one route's messages are handed to one node's plugin. */
#ifndef DELAYD_STAGES_OUTLET_H
#define DELAYD_STAGES_OUTLET_H

#include "stages/receipt.h"
#include "stages/route.h"

struct outlet *outlet_new(struct route *route, struct link *link);
void outlet_free(struct outlet *outlet);

/* The target has been seen to be a delayed exchange. */
bool outlet_is_ready(const struct outlet *outlet);

/* The broker has yet to work through the last hand-off. */
bool outlet_is_busy(const struct outlet *outlet);

/* The receipt for a message of the coming hand-off. */
struct receipt outlet_receipt_for(struct outlet *outlet, int64_t fire_ms);

/* Sends messages, then the receipt that vouches for them; or has them recalled if it cannot. */
void outlet_send(struct outlet *outlet, const struct message_list *messages,
                 struct receipt receipt);

/* Ends a hand-off of any number of outlet_send() calls, which came soonest first. */
void outlet_finish(struct outlet *outlet);

#endif
