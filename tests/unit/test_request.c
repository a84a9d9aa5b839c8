#include <inttypes.h>

#include "core/request.h"
#include "core/units.h"
#include "samples.h"

static const struct route_config plain = {0};
static char *queues[] = {"work"};
static const struct route_config retrying = {.backoff = {{5000, 30000}, 2},
                                             .return_to = {queues, 1}};

/* Reads a message received at 1000, and sums up the request or the error in words. */
static struct error read_headers(struct buffer headers, const struct route_config *route)
{
    struct message *message = sample_message(headers, (struct properties){0});
    struct request request;
    struct error summary;
    message->received_ms = 1000;
    if (request_read(message, false, route, DAY_MS, &request, &summary))
        error_format(&summary, "%" PRId64 " %s:%s:%" PRId64 " %s:%" PRId64 "/%" PRId64,
                     request.due_ms, request_action_name(request.action),
                     bytes_printable(request.key).text, request.recheck_ms,
                     bytes_printable(request.group).text, request.group_seq, request.group_size);
    free(message);
    return summary;
}

static const struct {
    const char *pairs[9];
    const char *expected;
} cases[] = {
    {{"other", "1"}, "1000 ::0 :0/0"},
    {{"x-delay", "-5"}, "1000 ::0 :0/0"},
    {{"x-opt-delivery-delay", "7", "x-delay", "5"}, "1005 ::0 :0/0"},
    {{"x-delay", "abc", "x-opt-delivery-time", "9000"}, "9000 ::0 :0/0"},
    {{"x-delay", "86400000"}, "86401000 ::0 :0/0"},
    {{"x-delay", "86400001"}, "x-delay asks for more than max_delay, which is 1d"},
    {{"x-delay-key", "k", "x-delay-recheck", "50"}, "1000 replace:k:50 :0/0"},
    {{"x-delay-key", "k", "x-delay-action", " If-New"}, "1000 if-new:k:0 :0/0"},
    {{"x-delay-key", "k", "x-delay-action", "cancel", "x-delay", "abc"}, "1000 cancel:k:0 :0/0"},
    {{"x-delay-key", ""}, "x-delay-key must be text of 1 to 255 bytes, or an integer"},
    {{"x-delay-action", "cancel"}, "x-delay-action needs x-delay-key"},
    {{"x-delay-recheck", "5"}, "x-delay-recheck needs x-delay-key"},
    {{"x-delay-key", "k", "x-delay-action", "stop"},
     "x-delay-action must be replace, if-new, cancel or done, not \"stop\""},
    {{"x-delay-group", "g", "x-delay-seq", "2", "x-delay-size", "3"}, "1000 ::0 g:2/3"},
    {{"x-delay-group", "g", "x-delay-seq", "4", "x-delay-size", "3"},
     "x-delay-seq must be from 1 to 3, not 4"},
    {{"x-delay-group", "g", "x-delay-seq", "1"}, "x-delay-group needs x-delay-size"},
    {{"x-delay-seq", "1"}, "x-delay-seq needs x-delay-group"},
    {{"x-delay-group", "g", "x-delay-key", "k"}, "x-delay-group cannot be used with x-delay-key"},
};

START_TEST(headers_read_as_documented)
{
    struct error summary = read_headers(sample_headers(cases[_i].pairs), &plain);
    ck_assert_str_eq(summary.text, cases[_i].expected);
}

START_TEST(a_key_may_be_an_integer_and_a_null_is_absent)
{
    struct buffer headers = {0};
    field_add_long(&headers, "x-delay-key", 12345);
    field_begin(&headers, bytes_of("x-delay-until"), 'V');
    struct error summary = read_headers(headers, &plain);
    ck_assert_str_eq(summary.text, "1000 replace:12345:0 :0/0");
}

START_TEST(a_retry_waits_by_its_count_and_only_for_a_listed_queue)
{
    static const char *const retries[][3] = {
        {"0", "work", "6000 ::0 :0/0"},
        {"1", "work", "31000 ::0 :0/0"},
        {"2", "work", "rejected again after the last backoff (2 retries)"},
        {"-1", "work", "delayd-retry must not be negative"},
        {"0", "vault", "it was rejected by queue \"vault\", which is not in return_to"},
    };
    struct buffer headers = sample_headers(LIST(RETRY_HEADER, retries[_i][0], "x-delay", "77"));
    sample_add_deaths(&headers, LIST(retries[_i][1], "work"));
    struct error summary = read_headers(headers, &retrying);
    ck_assert_str_eq(summary.text, retries[_i][2]);
}

const char *add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, headers_read_as_documented, 0, COUNT_OF(cases));
    tcase_add_test(tests, a_key_may_be_an_integer_and_a_null_is_absent);
    tcase_add_loop_test(tests, a_retry_waits_by_its_count_and_only_for_a_listed_queue, 0, 5);
    return "requests";
}
