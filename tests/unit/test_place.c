#include "core/pace.h"
#include "core/place.h"
#include "core/units.h"
#include "support.h"

#define NOW_MS INT64_C(1800000000000)

static const struct config config = {.tiers = {{2 * HOUR_MS, DAY_MS}, 2},
                                     .scan_interval_ms = 5 * MINUTE_MS};
static const struct route_config tiered = {.use_tiers = true};
static const struct route_config laned = {.use_tiers = true, .lane_slot_ms = SECOND_MS};

static struct place place_of(const struct route_config *route, int64_t delay_ms, size_t size)
{
    return place_choose(&config, route,
                        &(struct message){.due_ms = NOW_MS + delay_ms, .body.size = size}, NOW_MS);
}

START_TEST(a_tier_is_used_from_its_boundary_on)
{
    ck_assert_int_eq(place_of(&tiered, -5, 0).kind, PLACE_STORE);
    ck_assert_int_eq(place_of(&tiered, 125 * MINUTE_MS - 1, 0).kind, PLACE_STORE);
    ck_assert_int_eq(place_of(&tiered, 125 * MINUTE_MS, 0).step_ms, 2 * HOUR_MS);
    ck_assert_int_eq(place_of(&tiered, DAY_MS + 5 * MINUTE_MS - 1, 0).step_ms, 2 * HOUR_MS);
    ck_assert_int_eq(place_of(&tiered, DAY_MS + 5 * MINUTE_MS, 0).step_ms, DAY_MS);
    ck_assert_int_eq(place_of(&tiered, DAY_MS, 256 * KILOBYTE).kind, PLACE_TIER);
    ck_assert_int_eq(place_of(&tiered, DAY_MS, 256 * KILOBYTE + 1).kind, PLACE_STORE);
    ck_assert_int_eq(place_of(&(struct route_config){0}, DAY_MS, 0).kind, PLACE_STORE);
}

START_TEST(the_lane_takes_the_next_255_slots)
{
    ck_assert_int_eq(place_of(&laned, 1999, 0).kind, PLACE_STORE);
    ck_assert_int_eq(place_of(&laned, 2000, 0).slot, NOW_MS / 1000 + 1);
    ck_assert_int_eq(place_of(&laned, 256999, 0).kind, PLACE_LANE);
    ck_assert_int_eq(place_of(&laned, 257000, 0).kind, PLACE_STORE);
}

/* The clock is virtual, and the broker returns a bundle up to a minute late. */
START_TEST(every_journey_reaches_the_store_by_its_due_time)
{
    uint64_t seed = 3;
    for (int round = 0; round < 20000; round++) {
        int64_t span_ms = round % 2 ? 30 * DAY_MS : 10 * MINUTE_MS;
        struct message message = {.due_ms =
                                      NOW_MS + (int64_t)random_below(&seed, (uint64_t)span_ms)};
        int64_t now_ms = NOW_MS;
        int hops = 0;
        for (struct place place;
             (place = place_choose(&config, &laned, &message, now_ms)).kind != PLACE_STORE; hops++)
            now_ms = place.kind == PLACE_LANE
                         ? place.slot * place.step_ms
                         : now_ms + place.step_ms + (int64_t)random_below(&seed, MINUTE_MS);
        if (now_ms > message.due_ms || hops > 30 + 12 + 1)
            ck_abort_msg("round %d took %d hops", round, hops);
    }
}

START_TEST(a_merge_window_only_rounds_up)
{
    const struct route_config merging = {.merge_window_ms = 1000};
    ck_assert_int_eq(place_fire_ms(&merging, 5000), 5000);
    ck_assert_int_eq(place_fire_ms(&merging, 5001), 6000);
    ck_assert_int_eq(place_fire_ms(&tiered, 5001), 5001);
}

START_TEST(retry_pauses_double_up_to_five_minutes)
{
    ck_assert_int_eq(place_retry_pause_ms(1), 1000);
    ck_assert_int_eq(place_retry_pause_ms(4), 8000);
    ck_assert_int_eq(place_retry_pause_ms(10), 5 * MINUTE_MS);
    ck_assert_int_eq(place_retry_pause_ms(1000000), 5 * MINUTE_MS);
}

START_TEST(a_rate_is_kept_with_timers_that_fire_late)
{
    const int64_t rate = (int64_t[]){1, 7, 1000, 300000}[_i];
    const int64_t start_us = 100 * DAY_MS * 1000;
    uint64_t seed = 4;
    struct pace pace = {0};
    int64_t sent = 0;
    for (int64_t now_us = start_us; now_us < start_us + 10000000;) {
        int64_t allowance = pace_allowance(&pace, rate, now_us);
        pace_spend(&pace, rate, allowance);
        sent += allowance;
        now_us += pace_wait_us(&pace, now_us) + (int64_t)random_below(&seed, 3000);
    }
    ck_assert_int_ge(sent, rate * 10);
    ck_assert_int_le(sent, rate * 10 + rate / 100 + 1);
}

const char *add_tests(TCase *tests)
{
    tcase_add_test(tests, a_tier_is_used_from_its_boundary_on);
    tcase_add_test(tests, the_lane_takes_the_next_255_slots);
    tcase_add_test(tests, every_journey_reaches_the_store_by_its_due_time);
    tcase_add_test(tests, a_merge_window_only_rounds_up);
    tcase_add_test(tests, retry_pauses_double_up_to_five_minutes);
    tcase_add_loop_test(tests, a_rate_is_kept_with_timers_that_fire_late, 0, 4);
    return "placement and pace";
}
