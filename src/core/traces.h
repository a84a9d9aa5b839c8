/* What the broker writes on a message as it passes through queues. */
#ifndef DELAYD_CORE_TRACES_H
#define DELAYD_CORE_TRACES_H

#include "core/message.h"

/* The queue that dead-lettered it last, and the exchange by which it got there; or absent. */
struct bytes traces_last_queue(struct bytes headers);
struct bytes traces_last_exchange(struct bytes headers);

/* Undoes what the queues of `daemon` did to a message: their deaths, the count of a redelivery,
 * and the expiration that dead-lettering took away. Returns the message, or frees it and returns
 * a new one. */
struct message *traces_remove(struct message *message, const char *daemon, bool redelivered);

#endif
