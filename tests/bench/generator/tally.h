/* What became of each number. The publisher's and the consumer's threads share it. */
#ifndef LOAD_TALLY_H
#define LOAD_TALLY_H

#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>

#include "options.h"

struct fate {
    int64_t due_us;
    int64_t arrived_us; /* 0 until it has */
    bool confirmed;
    bool rejected;
};

struct tally {
    const struct options *options;
    char *model_body; /* of number 0 */
    atomic_bool consuming, stop_publishing, stop;
    _Atomic int64_t publisher_breaks, consumer_breaks;

    pthread_mutex_t lock; /* guards the rest */
    struct fate *fates;
    int64_t published, confirmed, awaited, received;
    int64_t duplicates, redelivered, early, out_of_order, corrupt, foreign;
    int64_t first_publish_us, last_confirm_us, last_due_us, first_arrival_us, last_arrival_us;
};

void tally_init(struct tally *tally, const struct options *options);

/* Writes the `size` bytes of a number's body, which need no escaping in JSON. */
void tally_write_body(const struct tally *tally, int64_t number, char *body);

/* Notes that the next number is about to be sent. */
void tally_publish(struct tally *tally, int64_t now_us, int64_t due_us);
void tally_confirm(struct tally *tally, int64_t first, int64_t count, int64_t now_us);

/* False if the delivery is to be rejected. */
bool tally_receive(struct tally *tally, const char *body, size_t size, bool redelivered,
                   int64_t now_us);

/* Whether, with publishing over, there is nothing more to wait for. */
bool tally_is_settled(struct tally *tally, int64_t now_us);

/* The caller owns the result. */
json_t *tally_report(struct tally *tally, bool with_arrivals);

#endif
