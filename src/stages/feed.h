/* Hands stored messages to the plugin while it has room: on arrival, and soonest first at a scan.
 */
#ifndef DELAYD_STAGES_FEED_H
#define DELAYD_STAGES_FEED_H

#include "stages/route.h"

struct feed *feed_new(struct engine *engine);
void feed_free(struct feed *feed);
void feed_wake(struct feed *feed);
void feed_scan(struct feed *feed);

/* A message with no key and no group has just been stored. */
void feed_notice(struct feed *feed, const struct route *route, const struct message *message);

/* Whether its row may be on its way to the plugin, so that the sprint must leave it for now. */
bool feed_may_hold(const struct feed *feed, const struct message *message);
bool feed_is_quiet(const struct feed *feed);

#endif
