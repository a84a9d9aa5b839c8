/* The names of delayd's own exchanges and queues. All begin with the daemon's name and a dot. */
#ifndef DELAYD_CORE_NAMES_H
#define DELAYD_CORE_NAMES_H

#include "core/bytes.h"

/* Tells the ping of delayctl doctor from a mark, which comes the same way. */
#define PING_CONTENT_TYPE "application/vnd.delayd.ping"

struct name {
    char text[256];
};

/* Fanout and internal. Intakes and tiers dead-letter into it. */
struct name name_dead_letter_exchange(const char *daemon);

/* Direct. The way to delayd's own queues for its marks and bundles; the key is the queue's name. */
struct name name_inlet_exchange(const char *daemon);

/* Delayed, and declared only where a route uses the plugin. */
struct name name_receipts_exchange(const char *daemon);

struct name name_intake_queue(const char *daemon, const char *route);
struct name name_tier_queue(const char *daemon, int64_t ttl_ms);

/* A priority lane has two queues, 0 and 1, which take its cycles in turn. */
struct name name_lane_queue(const char *daemon, const char *route, int64_t slot_ms, int turn);
struct name name_returns_queue(const char *daemon);
struct name name_lane_returns_queue(const char *daemon);
struct name name_receipts_queue(const char *daemon);
struct name name_witness_queue(const char *daemon, const char *node_label);

enum own_queue {
    OWN_QUEUE_NONE,
    OWN_QUEUE_INTAKE,
    OWN_QUEUE_TIER, /* or a lane */
    OWN_QUEUE_RETURNS
};

/* What a queue is, by its name. For an intake, `route` gets the route's name. */
enum own_queue name_classify(const char *daemon, struct bytes queue, struct bytes *route);

#endif
