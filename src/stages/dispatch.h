/* The local timer of a route: takes what is due from its window, and sends it in order. */
#ifndef DELAYD_STAGES_DISPATCH_H
#define DELAYD_STAGES_DISPATCH_H

#include "stages/route.h"

struct dispatch *dispatch_new(struct route *route);
void dispatch_free(struct dispatch *dispatch);

/* Something has changed that may let it go on. */
void dispatch_wake(struct dispatch *dispatch);
void dispatch_on_room(struct dispatch *dispatch);

/* Takes a turn, and brings the route's metrics up to date. */
void dispatch_tick(struct dispatch *dispatch);

/* Puts messages that were not sent after all back at the head of the line. */
void dispatch_put_back(struct dispatch *dispatch, struct message_list *messages);

/* Forgets the members of a group after `member`, whose rows have been moved along with its own. */
void dispatch_drop_followers(struct dispatch *dispatch, const struct message *member);

#endif
