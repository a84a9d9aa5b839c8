#include "core/outgoing.h"
#include "core/traces.h"
#include "samples.h"

#define assert_names(properties, expected)                                                         \
    assert_bytes(bytes_of(sample_header_names(properties).text), expected)

static const struct route_config plain = {.target = "orders"};
static const struct sender sender = {"tag", "delayd", &plain, 1000};
static struct outgoing outgoing;
static struct message *message;
static struct error error;

static void clean_up(void)
{
    outgoing_free(&outgoing);
    free(message);
}

static struct field header(const char *name)
{
    return field_find(properties_get(buffer_bytes(&outgoing.properties), PROPERTY_HEADERS), name);
}

static int64_t number(const char *name, char type)
{
    int64_t integer;
    ck_assert(header(name).type == type && field_integer(header(name), &integer));
    return integer;
}

START_TEST(delay_headers_are_replaced_and_the_rest_stay)
{
    message = sample_message(sample_headers(LIST("x-delay", "5", "x-delay-key", "k", "delayd-id",
                                                 "forged", "CC", "c", "x-delayed", "mine")),
                             (struct properties){.values[PROPERTY_USER_ID] = bytes_of("delayd")});
    message->id = 0xab;
    message->received_ms = 1000;
    message->due_ms = 1250;
    ck_assert(outgoing_prepare(&outgoing, &sender, message, 0, &error));
    assert_names(buffer_bytes(&outgoing.properties), "x-delay delayd-id delayd-due CC x-delayed");
    assert_bytes(header("delayd-id").value, "tag-ab");
    ck_assert_int_eq(message_id_in_name(header("delayd-id").value), 0xab);
    ck_assert_int_eq(number("x-delay", 'I'), -250);
    ck_assert_int_eq(number("delayd-due", 'l'), 1250);
    assert_bytes(properties_get(buffer_bytes(&outgoing.properties), PROPERTY_USER_ID), "delayd");

    message->due_ms = 1000 + INT64_C(2147483649);
    ck_assert(outgoing_prepare(&outgoing, &sender, message, 0, &error));
    ck_assert_int_eq(number("x-delay", 'l'), -INT64_C(2147483649));
    ck_assert(outgoing_prepare(&outgoing, &sender, message, 40, &error));
    ck_assert_int_eq(number("x-delay", 'I'), 40);
}

START_TEST(another_login_moves_to_a_header)
{
    message = sample_message((struct buffer){0},
                             (struct properties){.values[PROPERTY_USER_ID] = bytes_of("shop")});
    ck_assert(outgoing_prepare(&outgoing, &sender, message, 0, &error));
    assert_bytes(header("delayd-user-id").value, "shop");
    ck_assert_ptr_null(properties_get(buffer_bytes(&outgoing.properties), PROPERTY_USER_ID).data);
}

START_TEST(headers_that_would_overflow_a_frame_are_refused)
{
    message = sample_message((struct buffer){0}, (struct properties){0});
    ck_assert(outgoing_prepare(&outgoing, &sender, message, 0, &error));
    struct sender tight = sender;
    tight.properties_limit = outgoing.properties.size;
    ck_assert(outgoing_prepare(&outgoing, &tight, message, 0, &error));
    tight.properties_limit--;
    ck_assert(!outgoing_prepare(&outgoing, &tight, message, 0, &error));
    ck_assert_ptr_nonnull(strstr(error.text, "frame_max"));
}

START_TEST(a_retry_goes_back_to_its_queue_alone)
{
    char *queues[] = {"work"};
    struct route_config route = {.backoff = {{1, 1}, 2}, .return_to = {queues, 1}};
    struct buffer headers = sample_headers(LIST("CC", "vault", "BCC", "vault", "delayd-retry", "1",
                                                "delayd-id", "old", "delayd-key", "k"));
    sample_add_deaths(&headers, LIST("work"));
    message = sample_message(headers, (struct properties){0});
    ck_assert(
        outgoing_prepare(&outgoing, &(struct sender){"t", NULL, &route, 1000}, message, 0, &error));
    ck_assert_str_eq(outgoing.exchange, "");
    assert_bytes(outgoing.routing_key, "work");
    assert_names(buffer_bytes(&outgoing.properties),
                 "x-delay delayd-id delayd-due delayd-retry delayd-routing-key delayd-key x-death");
    ck_assert_int_eq(number("delayd-retry", 'I'), 2);
    assert_bytes(header("delayd-routing-key").value, "rk");
}

START_TEST(only_the_traces_of_own_queues_are_removed)
{
    struct buffer headers =
        sample_headers(LIST("x-first-death-queue", "work", "x-last-death-queue", "d.intake.r",
                            "x-last-death-reason", "expired", "x-delivery-count", "3"));
    sample_add_deaths(&headers, LIST("d.intake.r", "dd.intake.r", "work"));
    message = traces_remove(sample_message(headers, (struct properties){0}), "d", false);
    assert_names(message->properties, "x-first-death-queue x-delivery-count x-death");
    assert_bytes(traces_last_queue(properties_get(message->properties, PROPERTY_HEADERS)),
                 "dd.intake.r");
    assert_bytes(properties_get(message->properties, PROPERTY_EXPIRATION), "750");

    message = traces_remove(message, "d", true);
    assert_names(message->properties, "x-first-death-queue x-death");
    assert_bytes(message->body, "body");
}

const char *add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clean_up);
    tcase_add_test(tests, delay_headers_are_replaced_and_the_rest_stay);
    tcase_add_test(tests, another_login_moves_to_a_header);
    tcase_add_test(tests, headers_that_would_overflow_a_frame_are_refused);
    tcase_add_test(tests, a_retry_goes_back_to_its_queue_alone);
    tcase_add_test(tests, only_the_traces_of_own_queues_are_removed);
    return "what the consumer sees";
}
