/* A batch of messages on their way to their next holders: first the tiers, then one commit. */
#ifndef DELAYD_STAGES_PLACEMENT_H
#define DELAYD_STAGES_PLACEMENT_H

#include "core/bundle.h"
#include "stages/route.h"
#include "store/writes.h"

enum {
    PLACEMENT_MESSAGES = 2000
};

struct placement;

/* Everything is with its next holder, except outbox rows that were `set_aside`. The placement has
 * been freed. */
typedef void placement_done(void *owner, bool set_aside);

/* False while the placements under way hold too much between them. */
bool placement_may_begin(const struct engine *engine);
struct placement *placement_new(struct engine *engine, placement_done *done, void *owner);

/* Only for an engine that is being freed. */
void placement_free(struct placement *placement);
bool placement_is_empty(const struct placement *placement);
bool placement_is_full(const struct placement *placement);

/* These three take over a new message. `origin` is its row in the outbox, if it has one. */
void placement_accept(struct placement *placement, struct route *route, struct message *message,
                      const struct request *request, struct outbox_position origin);
void placement_refuse(struct placement *placement, struct route *route, struct message *message,
                      struct outbox_position origin, const char *reason);
void placement_keep_stray(struct placement *placement, struct message *message, const char *reason);

void placement_unbundle(struct placement *placement, struct route *route, struct bundle *bundle);

/* Makes it reach the store even if it has nothing to write. */
void placement_write_anyway(struct placement *placement);

/* `done` may be called before this returns. */
void placement_commit(struct placement *placement);

#endif
