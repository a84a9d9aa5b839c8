/* Drives a window against a plain array that stands for the store, on a virtual clock. */
#include "core/alloc.h"
#include "core/window.h"
#include "support.h"

enum {
    ROWS = 1500,
    LARGEST_BODY = 3000,
    BUDGET_BYTES = 10000
};

enum state {
    UNBORN,
    STORED,
    TAKEN,
    GONE
};

struct model {
    uint64_t seed;
    int64_t now_ms;
    struct window window;
    struct message rows[ROWS];
    enum state states[ROWS];
    int born;
    int gone;
    struct message_list sending;
};

/* The first row after a position, among those in the store or only those not yet taken. */
static const struct message *row_after(const struct model *model, struct position after, bool any)
{
    const struct message *first = NULL;
    for (int i = 0; i < model->born; i++) {
        struct position position = message_position(&model->rows[i]);
        if ((model->states[i] == STORED || (any && model->states[i] == TAKEN)) &&
            position_before(after, position) &&
            (!first || position_before(position, message_position(first))))
            first = &model->rows[i];
    }
    return first;
}

static void arrive(struct model *model)
{
    static const uint8_t body[LARGEST_BODY];
    uint64_t *seed = &model->seed;
    if (model->born == ROWS)
        return;
    struct message *row = &model->rows[model->born];
    size_t size = random_below(seed, 20) ? random_below(seed, 100) : LARGEST_BODY;
    *row = (struct message){.id = model->born,
                            .fire_ms = model->now_ms + (int64_t)random_below(seed, 400) - 50,
                            .body = bytes_at(body, size)};
    model->states[model->born++] = STORED;
    if (random_below(seed, 30))
        window_offer(&model->window, message_copy(row));
    else
        window_rewind(&model->window, message_position(row));
}

static void read_page(struct model *model)
{
    struct window *window = &model->window;
    unsigned retreats = window->retreats;
    int64_t until_ms = model->now_ms + 200;
    for (int rows = 0; rows < 8 && window_room_bytes(window) && retreats == window->retreats;
         rows++) {
        const struct message *row = row_after(model, window->cursor, true);
        if (!row || row->fire_ms > until_ms) {
            window_advance(window, (struct position){until_ms, INT64_MAX});
            return;
        }
        window_advance(window, message_position(row));
        window_offer(window, message_copy(row));
    }
}

static void send_next(struct model *model)
{
    struct message *next = timeline_first(&model->window.waiting);
    if (!next || next->fire_ms > model->now_ms || !window_may_take(&model->window, next))
        return;
    ck_assert_int_eq(next->id, row_after(model, WINDOW_START, false)->id);
    model->states[next->id] = TAKEN;
    window_take(&model->window, next);
    message_list_append(&model->sending, next);
}

static void settle_next(struct model *model)
{
    struct message *message = message_list_take(&model->sending);
    if (!message)
        return;
    window_release(&model->window, message);
    if (random_below(&model->seed, 10)) {
        model->states[message->id] = GONE;
        model->gone++;
        free(message);
        return;
    }
    model->states[message->id] = STORED;
    model->rows[message->id].fire_ms = message->fire_ms = model->now_ms + 30;
    window_offer(&model->window, message);
}

static void cancel_one(struct model *model)
{
    size_t row = random_below(&model->seed, ROWS);
    model->now_ms++;
    if (model->states[row] != STORED || random_below(&model->seed, 4))
        return;
    model->states[row] = GONE;
    model->gone++;
    window_forget(&model->window, message_position(&model->rows[row]));
}

START_TEST(every_row_leaves_once_in_order_and_within_the_budget)
{
    void (*const steps[])(struct model *) = {arrive, read_page, send_next, settle_next, cancel_one};
    struct model *model = xcalloc(1, sizeof *model);
    struct window *window = &model->window;
    model->seed = (uint64_t)_i;
    model->now_ms = 1000;
    window->cursor = WINDOW_START;
    window_set_budget(window, _i % 4 ? BUDGET_BYTES : 1);
    for (int step = 0; model->gone < ROWS; step++) {
        steps[random_below(&model->seed, COUNT_OF(steps))](model);
        size_t allowed =
            window->budget_bytes + 2 * message_cost(&(struct message){.body.size = LARGEST_BODY});
        if (step > 1000 * ROWS || window->waiting.cost_bytes + window->taken.cost_bytes > allowed)
            ck_abort_msg("stuck or over budget at step %d", step);
    }
    ck_assert_uint_gt(window->retreats, 0);
    ck_assert_uint_eq(window->waiting.count + window->taken.count, 0);
    free(model);
}

static size_t depth_of(const struct timeline *timeline, const struct message *message)
{
    size_t depth = 0;
    for (const struct message *node = timeline->root; node != message; depth++)
        node = position_before(message_position(message), message_position(node)) ? node->earlier
                                                                                  : node->later;
    return depth;
}

START_TEST(a_hot_spot_in_order_of_arrival_stays_shallow)
{
    enum {
        COUNT = 100000
    };
    struct message *messages = xcalloc(COUNT, sizeof *messages);
    struct timeline timeline = {0};
    for (int i = 0; i < COUNT; i++) {
        messages[i] = (struct message){.id = (INT64_C(1800000000000) << 20) + i, .fire_ms = 5};
        timeline_add(&timeline, &messages[i]);
    }
    ck_assert_ptr_eq(timeline_last(&timeline), &messages[COUNT - 1]);
    for (int i = 0; i < COUNT; i++)
        if (depth_of(&timeline, &messages[i]) > 60)
            ck_abort_msg("message %d is too deep", i);
    free(messages);
}

const char *add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_row_leaves_once_in_order_and_within_the_budget, 0, 8);
    tcase_add_test(tests, a_hot_spot_in_order_of_arrival_stays_shallow);
    return "window";
}
