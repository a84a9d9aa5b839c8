/* Declares delayd's exchanges and queues. Only one channel may declare each quorum queue: a second
 * is answered before the queue has started, and using it then crashes the connection. */
#ifndef DELAYD_STAGES_TOPOLOGY_H
#define DELAYD_STAGES_TOPOLOGY_H

#include "amqp/declare.h"
#include "core/names.h"

/* The dead-letter exchange and the inlet, which the next five need. */
void topology_declare_shared(struct channel *channel, const char *daemon);
void topology_declare_returns(struct channel *channel, const char *daemon);
void topology_declare_lane_returns(struct channel *channel, const char *daemon);
void topology_declare_intake(struct channel *channel, const char *daemon,
                             const struct route_config *route);
void topology_declare_tier(struct channel *channel, const char *daemon, int64_t ttl_ms);
void topology_declare_lane(struct channel *channel, const char *daemon,
                           const struct route_config *route);
void topology_declare_inlet(struct channel *channel, const char *daemon);
void topology_declare_witness(struct channel *channel, const char *daemon, const char *queue);
void topology_declare_receipts_queue(struct channel *channel, const char *daemon);

/* Sends to one of delayd's own queues, or a doctor's. `properties` may be absent. */
uint64_t topology_send(struct channel *channel, const char *daemon, struct bytes queue,
                       struct bytes properties, struct bytes body, bool mandatory);

#endif
