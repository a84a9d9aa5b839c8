#include "tally.h"

#include <stdio.h>
#include <string.h>

#include "core/alloc.h"
#include "runtime/clock.h"

enum {
    TAG_BYTES = 6
};

void tally_init(struct tally *tally, const struct options *options)
{
    *tally = (struct tally){.options = options, .lock = PTHREAD_MUTEX_INITIALIZER};
    tally->fates = xcalloc((size_t)options->count, sizeof *tally->fates);
    tally->model_body = xmalloc((size_t)options->size + 1);
    snprintf(tally->model_body, LABEL_BYTES + 1, "%06x%010d",
             (unsigned)(clock_wall_us() & 0xffffff), 0);
    /* Random letters, so that no server gains by compressing them. */
    unsigned seed = 1;
    for (int64_t i = LABEL_BYTES; i < options->size; i++)
        tally->model_body[i] = (char)('a' + rand_r(&seed) % 26);
}

void tally_write_body(const struct tally *tally, int64_t number, char *body)
{
    memcpy(body, tally->model_body, (size_t)tally->options->size);
    for (char *digit = body + LABEL_BYTES - 1; number; number /= 10)
        *digit-- = (char)('0' + number % 10);
}

/* The number in a body of this run, or -1 if it is not as it was sent. */
static int64_t number_in(const struct tally *tally, const char *body, size_t size)
{
    if (size != (size_t)tally->options->size ||
        memcmp(body + LABEL_BYTES, tally->model_body + LABEL_BYTES, size - LABEL_BYTES) != 0)
        return -1;
    int64_t number = 0;
    for (int i = TAG_BYTES; i < LABEL_BYTES; i++) {
        if (body[i] < '0' || body[i] > '9')
            return -1;
        number = number * 10 + (body[i] - '0');
    }
    return number < tally->published ? number : -1;
}

static void set_due(struct tally *tally, struct fate *fate, int64_t due_us)
{
    fate->due_us = due_us;
    if (due_us > tally->last_due_us)
        tally->last_due_us = due_us;
}

void tally_publish(struct tally *tally, int64_t now_us, int64_t due_us)
{
    pthread_mutex_lock(&tally->lock);
    if (!tally->published)
        tally->first_publish_us = now_us;
    set_due(tally, &tally->fates[tally->published++], due_us);
    pthread_mutex_unlock(&tally->lock);
}

void tally_confirm(struct tally *tally, int64_t first, int64_t count, int64_t now_us)
{
    pthread_mutex_lock(&tally->lock);
    for (int64_t number = first; number < first + count && number < tally->published; number++) {
        tally->fates[number].confirmed = true;
        tally->confirmed++;
        tally->awaited += !tally->fates[number].arrived_us;
    }
    tally->last_confirm_us = now_us;
    pthread_mutex_unlock(&tally->lock);
}

static bool count_arrival(struct tally *tally, int64_t number, bool redelivered, int64_t now_us)
{
    const struct options *options = tally->options;
    struct fate *fate = &tally->fates[number];
    /* Due times travel in whole milliseconds. */
    tally->early += now_us / 1000 < fate->due_us / 1000;
    if (options->retry_ms && !fate->rejected) {
        fate->rejected = true;
        set_due(tally, fate, now_us + options->retry_ms * 1000);
        return false;
    }
    if (fate->arrived_us) {
        /* The broker repeating itself to this consumer is not the sender's doing. */
        tally->redelivered += redelivered;
        tally->duplicates += !redelivered;
    } else {
        fate->arrived_us = now_us;
        tally->awaited -= fate->confirmed;
        tally->out_of_order += options->group && number % options->group && !fate[-1].arrived_us;
        if (!tally->received++)
            tally->first_arrival_us = now_us;
        tally->last_arrival_us = now_us;
    }
    return true;
}

bool tally_receive(struct tally *tally, const char *body, size_t size, bool redelivered,
                   int64_t now_us)
{
    bool accepted = true;
    pthread_mutex_lock(&tally->lock);
    int64_t number = number_in(tally, body, size);
    if (size < TAG_BYTES || memcmp(body, tally->model_body, TAG_BYTES) != 0)
        tally->foreign++;
    else if (number < 0)
        tally->corrupt++;
    else
        accepted = count_arrival(tally, number, redelivered, now_us);
    pthread_mutex_unlock(&tally->lock);
    return accepted;
}

bool tally_is_settled(struct tally *tally, int64_t now_us)
{
    pthread_mutex_lock(&tally->lock);
    int64_t since_us = tally->last_arrival_us;
    if (tally->last_confirm_us > since_us)
        since_us = tally->last_confirm_us;
    if (tally->received < tally->published && tally->last_due_us > since_us)
        since_us = tally->last_due_us;
    int64_t wait_ms = tally->awaited ? tally->options->patience_ms : tally->options->linger_ms;
    pthread_mutex_unlock(&tally->lock);
    return now_us >= since_us + wait_ms * 1000;
}
