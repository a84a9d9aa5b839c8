/* Declares delayd's exchanges and queues. */
#ifndef DELAYD_STAGES_TOPOLOGY_H
#define DELAYD_STAGES_TOPOLOGY_H

#include "amqp/declare.h"
#include "core/names.h"

/* The dead-letter exchange, the queue behind it, and the inlet. The next three need these. */
void topology_declare_shared(struct channel *channel, const char *daemon);
void topology_declare_intake(struct channel *channel, const char *daemon,
                             const struct route_config *route);
void topology_declare_tier(struct channel *channel, const char *daemon, int64_t ttl_ms);
void topology_declare_lane(struct channel *channel, const char *daemon,
                           const struct route_config *route);
void topology_declare_inlet(struct channel *channel, const char *daemon);
void topology_declare_receipts_queue(struct channel *channel, const char *daemon);

/* Sends to one of delayd's own queues, or a doctor's. `properties` may be absent. */
uint64_t topology_send(struct channel *channel, const char *daemon, struct bytes queue,
                       struct bytes properties, struct bytes body, bool mandatory);

#endif
