#include "tally.h"

#include "core/alloc.h"

enum {
    EXAMPLES = 20
};

struct arrival {
    int64_t step;
    int64_t late_us;
};

static int by_step_then_lateness(const void *left, const void *right)
{
    const struct arrival *a = left, *b = right;
    int64_t difference = a->step != b->step ? a->step - b->step : a->late_us - b->late_us;
    return (difference > 0) - (difference < 0);
}

static void put_count(json_t *object, const char *name, int64_t count)
{
    json_object_set_new(object, name, json_integer(count));
}

static void put_ms(json_t *object, const char *name, int64_t us)
{
    json_object_set_new(object, name, json_real((double)us / 1000));
}

static json_t *percentiles(const struct arrival *sorted, size_t count)
{
    static const struct {
        const char *name;
        size_t permille;
    } RANKS[] = {{"min", 0}, {"p50", 500}, {"p90", 900}, {"p99", 990}, {"max", 1000}};
    json_t *object = allocated(json_object());
    put_count(object, "count", (int64_t)count);
    for (size_t i = 0; i < COUNT_OF(RANKS); i++)
        put_ms(object, RANKS[i].name, sorted[(count - 1) * RANKS[i].permille / 1000].late_us);
    return object;
}

/* Lateness in each step of arrival time that has any. A step of 0 is the whole run. */
static json_t *lateness_series(const struct tally *tally, int64_t step_us)
{
    struct arrival *arrivals = xcalloc((size_t)tally->received + 1, sizeof *arrivals);
    size_t count = 0;
    for (const struct fate *fate = tally->fates; fate < tally->fates + tally->published; fate++)
        if (fate->arrived_us)
            arrivals[count++] = (struct arrival){step_us ? fate->arrived_us / step_us : 0,
                                                 fate->arrived_us - fate->due_us};
    qsort(arrivals, count, sizeof *arrivals, by_step_then_lateness);
    json_t *series = allocated(json_array());
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && arrivals[end].step == arrivals[first].step)
            end++;
        json_t *point = percentiles(arrivals + first, end - first);
        if (step_us)
            put_ms(point, "at_ms", arrivals[first].step * step_us);
        json_array_append_new(series, point);
    }
    free(arrivals);
    return series;
}

static json_t *lost_examples(const struct tally *tally)
{
    json_t *numbers = allocated(json_array());
    for (int64_t i = 0; i < tally->published && json_array_size(numbers) < EXAMPLES; i++)
        if (tally->fates[i].confirmed && !tally->fates[i].arrived_us)
            json_array_append_new(numbers, json_integer(i));
    return numbers;
}

static void put_arrivals(const struct tally *tally, json_t *report)
{
    put_count(report, "received", tally->received);
    put_count(report, "lost", tally->awaited);
    json_object_set_new(report, "lost_examples", lost_examples(tally));
    put_count(report, "duplicates", tally->duplicates);
    put_count(report, "redelivered", tally->redelivered);
    put_count(report, "early", tally->early);
    put_count(report, "out_of_order", tally->out_of_order);
    put_count(report, "corrupt", tally->corrupt);
    put_count(report, "foreign", tally->foreign);
    put_count(report, "consumer_breaks", tally->consumer_breaks);
    if (!tally->received)
        return;
    put_ms(report, "first_arrival_ms", tally->first_arrival_us);
    put_ms(report, "last_arrival_ms", tally->last_arrival_us);
    json_t *whole = lateness_series(tally, 0);
    json_object_set(report, "late_ms", json_array_get(whole, 0));
    json_decref(whole);
    if (tally->options->series_ms)
        json_object_set_new(report, "series",
                            lateness_series(tally, tally->options->series_ms * 1000));
}

json_t *tally_report(struct tally *tally, bool with_arrivals)
{
    json_t *report = allocated(json_object());
    pthread_mutex_lock(&tally->lock);
    put_count(report, "published", tally->published);
    put_count(report, "confirmed", tally->confirmed);
    put_count(report, "unconfirmed", tally->published - tally->confirmed);
    put_count(report, "publisher_breaks", tally->publisher_breaks);
    put_ms(report, "first_publish_ms", tally->first_publish_us);
    put_ms(report, "last_confirm_ms", tally->last_confirm_us);
    if (with_arrivals)
        put_arrivals(tally, report);
    pthread_mutex_unlock(&tally->lock);
    return report;
}
