/* Marks are tiny messages sent through a route's own intake queue, to learn how far it has been
 * read. They come by the inlet exchange, to which producers have no access. */
#ifndef DELAYD_STAGES_MARKS_H
#define DELAYD_STAGES_MARKS_H

#include "stages/route.h"

struct marks *marks_new(struct route *route);
void marks_free(struct marks *marks);

/* Keeps marks going while the intake is `busy` or any is unread. */
void marks_tick(struct marks *marks, bool busy);

/* Sees to it that the route's `read_through_ms` will reach a time that has passed. */
void marks_want(struct marks *marks, int64_t through_ms);
bool marks_are_unread(const struct marks *marks);
bool marks_show_backlog(const struct marks *marks, int64_t now_ms);

/* Returns when the mark was sent, and gives a time by which all ahead of it had arrived. Either is
 * 0 if it is not known, as for a mark left by another connection. */
int64_t marks_read(struct marks *marks, struct bytes body, int64_t *arrived_by_ms);

/* A ping is `delayctl doctor` asking for a round trip. */
bool marks_is_ping(const struct message *message);
void marks_answer_ping(struct marks *marks, const struct message *ping);

#endif
