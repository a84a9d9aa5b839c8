#include "runtime/metrics.h"
#include "support.h"

static void assert_line(const struct metrics *metrics, const char *line)
{
    struct buffer page = {0};
    char *whole = xasprintf("\n%s\n", line);
    metrics_render(metrics, &page);
    ck_assert_msg(strstr((char *)page.data, whole), "no line %s", line);
    free(whole);
    buffer_free(&page);
}

START_TEST(lateness_buckets_are_cumulative_and_include_their_bound)
{
    struct metrics metrics = {0};
    struct route_metrics *route = metrics_route(&metrics, "a");
    metrics_observe_lateness(route, 1000);
    metrics_observe_lateness(route, 1001);
    metrics_observe_lateness(route, INT64_C(7200000000));
    assert_line(&metrics, "delayd_lateness_seconds_bucket{route=\"a\",le=\"0.001\"} 1");
    assert_line(&metrics, "delayd_lateness_seconds_bucket{route=\"a\",le=\"3600\"} 2");
    assert_line(&metrics, "delayd_lateness_seconds_bucket{route=\"a\",le=\"+Inf\"} 3");
    assert_line(&metrics, "delayd_lateness_seconds_sum{route=\"a\"} 7200.002001");
    assert_line(&metrics, "delayd_lateness_seconds_count{route=\"a\"} 3");
    metrics_free(&metrics);
}

START_TEST(both_views_show_the_same_route)
{
    struct metrics metrics = {.role = ROLE_ACTIVE, .reload_failed = true};
    error_format(&metrics.reload_error, "caf\xe9");
    struct route_metrics *gone = metrics_route(&metrics, "gone");
    metrics_route(&metrics, "a")->delivered = 12345678901;
    metrics_route(&metrics, "a")->held[HOLDER_TIERS] = 7;
    metrics_route(&metrics, "a")->wait = WAIT_TARGET_MISSING;
    metrics_forget_route(&metrics, gone);
    assert_line(&metrics, "delayd_delivered_total{route=\"a\"} 12345678901");
    assert_line(&metrics, "delayd_messages{route=\"a\",place=\"tiers\"} 7");
    assert_line(&metrics, "delayd_waiting{route=\"a\",reason=\"target missing\"} 1");

    json_t *status = metrics_status(&metrics);
    const char *reload_error;
    const char *waiting;
    json_int_t delivered;
    json_int_t tiers;
    ck_assert_int_eq(json_unpack(status, "{ss s{s{ss sI s{sI}}!}}", "reload_error", &reload_error,
                                 "routes", "a", "waiting", &waiting, "delivered", &delivered,
                                 "held", "tiers", &tiers),
                     0);
    ck_assert_str_eq(reload_error, "caf\\xe9");
    ck_assert_str_eq(waiting, "target missing");
    ck_assert_int_eq(delivered, 12345678901);
    ck_assert_int_eq(tiers, 7);
    json_decref(status);
    metrics_free(&metrics);
}

START_TEST(ready_means_standby_or_able_to_work)
{
    struct metrics metrics = {.role = ROLE_CONNECTING};
    ck_assert_pstr_eq(metrics_unready(&metrics), "not connected to PostgreSQL");
    metrics.role = ROLE_STANDBY;
    ck_assert_ptr_null(metrics_unready(&metrics));
    metrics.role = ROLE_ACTIVE;
    ck_assert_pstr_eq(metrics_unready(&metrics), "not connected to RabbitMQ");
    metrics.publisher_connected = true;
    ck_assert_pstr_eq(metrics_unready(&metrics), "not consuming every intake");
    metrics.consumer_connected = true;
    ck_assert_ptr_null(metrics_unready(&metrics));
    metrics.store_failing = true;
    ck_assert_pstr_eq(metrics_unready(&metrics), "PostgreSQL refuses a statement");
    metrics.role = ROLE_STOPPING;
    ck_assert_pstr_eq(metrics_unready(&metrics), "stopping");
}

const char *add_tests(TCase *tests)
{
    tcase_add_test(tests, lateness_buckets_are_cumulative_and_include_their_bound);
    tcase_add_test(tests, both_views_show_the_same_route);
    tcase_add_test(tests, ready_means_standby_or_able_to_work);
    return "metrics";
}
