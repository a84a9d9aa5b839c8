/* Sends bundles into the TTL tiers and the priority lanes. */
#ifndef DELAYD_STAGES_TIERS_H
#define DELAYD_STAGES_TIERS_H

#include <sys/queue.h>

#include "core/place.h"
#include "stages/route.h"

struct shipment;

/* Called from the loop, never from tiers_send(). */
typedef void shipment_done(void *owner, struct shipment *shipment, bool taken);

/* A bundle being filled or sent, with the messages that it holds. */
struct shipment {
    LIST_ENTRY(shipment) of_owner;
    TAILQ_ENTRY(shipment) unconfirmed;
    struct route *route;
    struct place place;
    int64_t id;
    struct buffer body;
    struct message_list members;
    int64_t returns_ms;
    uint64_t number;
    int64_t sent_ms;
    bool returned;
    shipment_done *done;
    void *owner;
};

struct shipment *shipment_new(struct route *route, struct place place);
void shipment_free(struct shipment *shipment);
bool shipment_takes(const struct shipment *shipment, const struct route *route, struct place place,
                    const struct message *message);

/* Takes over the message. */
void shipment_add(struct shipment *shipment, struct message *message);

struct tiers *tiers_new(struct engine *engine);
void tiers_free(struct tiers *tiers);
void tiers_declare(struct tiers *tiers);
void tiers_tick(struct tiers *tiers);
bool tiers_are_ready(const struct tiers *tiers);
bool tiers_take(const struct tiers *tiers, struct place place);

/* Only in a turn of the loop in which tiers_take() said yes. The owner keeps the shipment until
 * `done`. */
void tiers_send(struct tiers *tiers, struct shipment *shipment, shipment_done *done, void *owner);

#endif
