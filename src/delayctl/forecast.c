/* forecast: a bar for each step of time, and how long after its due time the worst-off message in
 * it will leave. Each route is modelled as one queue that drains at a steady rate. */
#include <math.h>

#include "core/units.h"
#include "delayctl/command.h"
#include "delayctl/grid.h"
#include "runtime/config.h"

#define FULL_BAR "########################################"

enum {
    MOST_STEPS = 24,
    BAR_WIDTH = sizeof FULL_BAR - 1,
    MOST_SLICES = 100000,
    ASSUMED_RATE = 5000,
    HOT_MS = 1000
};

struct bar {
    int64_t count;
    int64_t drain_ms;
    const char *slowest_route;
};

struct forecast {
    struct admin_slicing slicing;
    int64_t start_ms; /* the multiple of the step at or before now */
    int64_t step_ms;
    size_t steps;
    int64_t assumed_rate;
    bool rate_was_assumed;
    int64_t total;
    struct bar overdue;
    struct bar bars[MOST_STEPS + 2];
    struct bar later;
};

static int64_t round_step(int64_t least_ms)
{
    static const int64_t round_ms[] = {SECOND_MS, 5 * SECOND_MS, 10 * SECOND_MS, 30 * SECOND_MS,
                                       MINUTE_MS, 5 * MINUTE_MS, 10 * MINUTE_MS, 30 * MINUTE_MS,
                                       HOUR_MS,   3 * HOUR_MS,   6 * HOUR_MS,    12 * HOUR_MS};
    for (size_t i = 0; i < COUNT_OF(round_ms); i++)
        if (round_ms[i] >= least_ms)
            return round_ms[i];
    return (least_ms + DAY_MS - 1) / DAY_MS * DAY_MS;
}

static void lay_out(struct forecast *forecast, int64_t now_ms, int64_t span_ms)
{
    int64_t step_ms = round_step((span_ms + MOST_STEPS - 1) / MOST_STEPS);
    forecast->step_ms = step_ms;
    forecast->start_ms = now_ms / step_ms * step_ms;
    forecast->steps = (size_t)((now_ms + span_ms - forecast->start_ms) / step_ms) + 1;
    /* The width must divide the step, so that no slice lies in two bars. */
    int64_t width_ms = round_step(span_ms / MOST_SLICES);
    forecast->slicing =
        (struct admin_slicing){.now_ms = now_ms,
                               .end_ms = forecast->start_ms + (int64_t)forecast->steps * step_ms,
                               .width_ms = step_ms % width_ms ? step_ms : width_ms};
}

/* Up to the last due time, but no more than a day unless asked. */
static bool choose_span(struct command *command, int64_t *span_ms, struct error *error)
{
    *span_ms = command->options.numbers[OPTION_SPAN];
    if (command->options.texts[OPTION_SPAN])
        return true;
    for (size_t i = 0; i < command->chosen_count && *span_ms < DAY_MS; i++) {
        int64_t last_ms;
        if (!admin_last_due(&command->admin, command->chosen[i].id, &last_ms, error))
            return false;
        if (last_ms - command->now_ms > *span_ms)
            *span_ms = last_ms - command->now_ms;
    }
    *span_ms = *span_ms < DAY_MS ? *span_ms : DAY_MS;
    return true;
}

static struct bar *bar_at(struct forecast *forecast, int64_t time_ms)
{
    if (time_ms < forecast->slicing.now_ms)
        return &forecast->overdue;
    if (time_ms >= forecast->slicing.end_ms)
        return &forecast->later;
    return &forecast->bars[(time_ms - forecast->start_ms) / forecast->step_ms];
}

static bool add_route(struct command *command, const struct admin_route *route,
                      struct forecast *forecast, struct error *error)
{
    struct admin_slice *slices;
    size_t count;
    if (!admin_slice_route(&command->admin, route->id, forecast->slicing, &slices, &count, error))
        return false;
    const struct route_config *config = config_route(command->config, route->name);
    bool limited = config && config->rate;
    double rate = (double)(limited ? config->rate : forecast->assumed_rate);
    double now_ms = (double)forecast->slicing.now_ms;
    double free_ms = now_ms; /* when the route will have sent all that came before */
    forecast->rate_was_assumed |= count && !limited;
    for (const struct admin_slice *slice = slices; slice < slices + count; slice++) {
        struct bar *bar = bar_at(forecast, slice->first_ms);
        free_ms = fmax(free_ms, (double)slice->first_ms) + (double)slice->count * 1000 / rate;
        int64_t drain_ms = llround(free_ms - fmax((double)slice->last_ms, now_ms));
        bar->count += slice->count;
        forecast->total += slice->count;
        if (bar != &forecast->later && drain_ms > bar->drain_ms) {
            bar->drain_ms = drain_ms;
            bar->slowest_route = route->name;
        }
    }
    free(slices);
    return true;
}

static json_t *describe_bar(const struct bar *bar)
{
    return allocated(json_pack("{sI sI ss?}", "count", (json_int_t)bar->count, "drain_ms",
                               (json_int_t)bar->drain_ms, "slowest_route", bar->slowest_route));
}

static void print_json(const struct forecast *forecast)
{
    json_t *steps = allocated(json_array());
    for (size_t i = 0; i < forecast->steps; i++) {
        json_t *step = describe_bar(&forecast->bars[i]);
        json_object_set_new(step, "from_ms",
                            json_integer(forecast->start_ms + (int64_t)i * forecast->step_ms));
        json_array_append_new(steps, step);
    }
    display_json(json_pack("{sI sI sI so so sI}", "total", (json_int_t)forecast->total, "step_ms",
                           (json_int_t)forecast->step_ms, "assumed_rate",
                           (json_int_t)forecast->assumed_rate, "overdue",
                           describe_bar(&forecast->overdue), "steps", steps, "later",
                           (json_int_t)forecast->later.count));
}

static void add_row(struct grid *grid, const char *label, const struct bar *bar, int64_t tallest)
{
    struct error hot = {""};
    if (bar->drain_ms >= HOT_MS)
        error_format(&hot, "%s (%s)", display_span(bar->drain_ms).text, bar->slowest_route);
    grid_add(grid, label);
    grid_add(grid, display_count(bar->count).text);
    int64_t length = tallest ? (bar->count * BAR_WIDTH + tallest - 1) / tallest : 0;
    grid_add(grid, &FULL_BAR[BAR_WIDTH - length]);
    grid_add(grid, hot.text);
}

static void print_chart(const struct forecast *forecast)
{
    struct grid grid = {.titles = {"DUE FROM", ">MESSAGES", "?", "?DRAINS IN"}};
    int64_t tallest = forecast->overdue.count;
    bool any_hot = forecast->overdue.drain_ms >= HOT_MS;
    for (const struct bar *bar = forecast->bars; bar < forecast->bars + forecast->steps; bar++) {
        tallest = bar->count > tallest ? bar->count : tallest;
        any_hot |= bar->drain_ms >= HOT_MS;
    }
    printf("%s pending, in steps of %s. It is %s.\n\n",
           display_many(forecast->total, "message").text, display_span(forecast->step_ms).text,
           display_time(forecast->slicing.now_ms).text);
    if (forecast->overdue.count)
        add_row(&grid, "overdue", &forecast->overdue, tallest);
    for (size_t i = 0; i < forecast->steps; i++)
        add_row(&grid, display_time(forecast->start_ms + (int64_t)i * forecast->step_ms).text,
                &forecast->bars[i], tallest);
    if (forecast->later.count)
        add_row(&grid, "later (see --span)", &forecast->later, 0);
    grid_print(&grid);
    if (forecast->rate_was_assumed)
        printf("\n%s %s a second where a route sets no rate; see --rate.\n",
               any_hot ? "This assumes" : "No hot spots, at",
               display_count(forecast->assumed_rate).text);
}

bool forecast_run(struct command *command, struct error *error)
{
    int64_t rate = command->options.numbers[OPTION_RATE];
    struct forecast forecast = {.assumed_rate = rate ? rate : ASSUMED_RATE};
    int64_t span_ms;
    if (!choose_span(command, &span_ms, error))
        return false;
    lay_out(&forecast, command->now_ms, span_ms);
    for (size_t i = 0; i < command->chosen_count; i++)
        if (command->chosen[i].name && !add_route(command, &command->chosen[i], &forecast, error))
            return false;
    if (command->json)
        print_json(&forecast);
    else if (forecast.total == 0)
        printf("Nothing is pending.\n");
    else
        print_chart(&forecast);
    return true;
}
