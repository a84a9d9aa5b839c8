/* Where a message waits next, and when it fires. */
#ifndef DELAYD_CORE_PLACE_H
#define DELAYD_CORE_PLACE_H

#include "core/message.h"
#include "core/settings.h"

enum {
    /* Larger messages stay in PostgreSQL. */
    LARGE_MESSAGE_BYTES = 256 * 1024,
    LANE_SLOTS = 255,
    /* A lane's expiry runs late when the broker is busy, so it is set this much early. */
    LANE_LEAD_MS = 1000
};

enum place_kind {
    PLACE_STORE,
    PLACE_TIER,
    PLACE_LANE
};

struct place {
    enum place_kind kind;
    int64_t step_ms; /* the tier's TTL, or the length of the lane's slots */
    int64_t slot;    /* in the lane, counted from the epoch */
};

/* For a message with no key and no group. */
struct place place_choose(const struct config *config, const struct route_config *route,
                          const struct message *message, int64_t now_ms);
bool place_is_large(const struct message *message);

/* The due time, rounded up to the route's merge window. */
int64_t place_fire_ms(const struct route_config *route, int64_t due_ms);

/* The pause after a number of refused attempts. */
int64_t place_retry_pause_ms(int64_t attempts);

#endif
