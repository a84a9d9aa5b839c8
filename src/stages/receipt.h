/* The notes that delayd sends itself through the plugin: receipts for fed rows, the two that
 * enclose a hand-off, and probes. */
#ifndef DELAYD_STAGES_RECEIPT_H
#define DELAYD_STAGES_RECEIPT_H

#include "amqp/client.h"
#include "store/fed.h"

enum note_kind {
    NOTE_UNKNOWN,
    NOTE_RECEIPT = 'R',
    NOTE_OPENING = 'O',
    NOTE_CLOSING = 'C',
    NOTE_PROBE = 'P'
};

/* A probe's `id` names its node's channel, and its `fire_ms` is when it was sent, monotonic. */
struct note {
    enum note_kind kind;
    struct receipt receipt;
};

/* When the receipt for a message fires: one covers a few seconds of due time. */
int64_t receipt_fire_ms(int64_t message_fire_ms);

void note_send(struct channel *channel, const char *daemon, struct note note, int64_t delay_ms);
struct note note_read(struct bytes body);

#endif
