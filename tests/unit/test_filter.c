#include "core/field.h"
#include "core/filter.h"
#include "core/properties.h"
#include "support.h"

#define TAG "0a1b2c3d"

/* Whether the filter matches, which must be the same after it has been stored as a rule. */
static bool matches(struct filter *filter, const struct message *message)
{
    struct error error = {""};
    char *json = filter_format(filter);
    struct filter *stored = filter_parse(bytes_of(json), &error);
    ck_assert_msg(stored, "%s: %s", json, error.text);
    bool matched = filter_matches(filter, TAG, message);
    ck_assert_int_eq(filter_matches(stored, TAG, message), matched);
    filter_free(stored);
    filter_free(filter);
    free(json);
    return matched;
}

static struct filter *with(struct filter *filter, enum filter_text kind, const char *value)
{
    struct error error = {""};
    ck_assert_msg(filter_add(filter, kind, value, &error), "%s", error.text);
    return filter;
}

static struct message *sample(void)
{
    struct buffer headers = {0};
    struct buffer encoded = {0};
    field_add_text(&headers, "shop", bytes_of("north"));
    field_add_text(&headers, "query", bytes_of("a=b"));
    field_add_text(&headers, "empty", bytes_of(""));
    field_add_integer(&headers, "count", -7);
    field_add_boolean(&headers, "paid", true);
    properties_encode(&(struct properties){.values = {[PROPERTY_HEADERS] = buffer_bytes(&headers),
                                                      [PROPERTY_MESSAGE_ID] = bytes_of("m-1")}},
                      &encoded);
    struct message *message = message_copy(&(struct message){.id = 0x99,
                                                             .first_id = 0x1f,
                                                             .received_ms = 100,
                                                             .due_ms = 200,
                                                             .fire_ms = 900,
                                                             .key = bytes_of("order \xff+%41"),
                                                             .routing_key = bytes_of("a.b"),
                                                             .properties = buffer_bytes(&encoded)});
    buffer_free(&encoded);
    buffer_free(&headers);
    return message;
}

static const struct {
    const char *value;
    enum filter_text kind;
    bool matches;
} texts[] = {
    {TAG "-1f", FILTER_ID, true},
    {TAG "-99", FILTER_ID, false},
    {"ffffffff-1f", FILTER_ID, false},
    {"m-1", FILTER_MESSAGE_ID, true},
    {"m-", FILTER_MESSAGE_ID, false},
    {"a.b", FILTER_ROUTING_KEY, true},
    {"a.*", FILTER_ROUTING_KEY, false},
    {"", FILTER_ROUTING_KEY, false},
    {"order \xff+%41", FILTER_KEY, true},
    {"order \xff+A", FILTER_KEY, false},
    {"order \xff", FILTER_KEY_PREFIX, true},
    {"rder", FILTER_KEY_PREFIX, false},
    {"shop=north", FILTER_HEADER, true},
    {"shop=nort", FILTER_HEADER, false},
    {"Shop=north", FILTER_HEADER, false},
    {"query=a=b", FILTER_HEADER, true},
    {"empty=", FILTER_HEADER, true},
    {"absent=", FILTER_HEADER, false},
    {"count=-7", FILTER_HEADER, true},
    {"count=7", FILTER_HEADER, false},
    {"paid=true", FILTER_HEADER, true},
    {"paid=false", FILTER_HEADER, false},
};

START_TEST(compares_text_exactly)
{
    struct message *message = sample();
    ck_assert_int_eq(matches(with(filter_new(), texts[_i].kind, texts[_i].value), message),
                     texts[_i].matches);
    free(message);
}

START_TEST(one_time_splits_a_set_in_two)
{
    static const int64_t own_ms[FILTER_TIME_COUNT] = {200, 200, 100, 100};
    struct message *message = sample();
    bool after = _i == FILTER_DUE_AFTER || _i == FILTER_RECEIVED_AFTER;
    for (int64_t later_ms = 0; later_ms <= 1; later_ms++) {
        struct filter *filter = filter_new();
        filter->times_ms[_i] = own_ms[_i] + later_ms;
        ck_assert(!filter_is_empty(filter));
        ck_assert_int_eq(matches(filter, message), after == (later_ms == 0));
    }
    free(message);
}

START_TEST(values_are_alternatives_but_headers_and_kinds_add_up)
{
    struct message *message = sample();
    ck_assert(matches(with(with(filter_new(), FILTER_ROUTING_KEY, "x"), FILTER_ROUTING_KEY, "a.b"),
                      message));
    ck_assert(!matches(with(with(filter_new(), FILTER_HEADER, "shop=north"), FILTER_HEADER, "x=y"),
                       message));
    ck_assert(
        !matches(with(with(filter_new(), FILTER_ROUTING_KEY, "a.b"), FILTER_KEY, "x"), message));
    free(message);
}

START_TEST(what_a_message_lacks_does_not_match)
{
    const struct message bare = {.id = 1, .properties = bytes_of("malformed")};
    ck_assert(matches(filter_new(), &bare));
    ck_assert(matches(with(filter_new(), FILTER_ROUTING_KEY, ""), &bare));
    ck_assert(!matches(with(filter_new(), FILTER_KEY_PREFIX, ""), &bare));
    ck_assert(!matches(with(filter_new(), FILTER_MESSAGE_ID, ""), &bare));
    ck_assert(!matches(with(filter_new(), FILTER_HEADER, "a="), &bare));
}

static const char *const bad_rules[] = {"",
                                        "[]",
                                        "{\"colour\":[\"red\"]}",
                                        "{\"key\":[]}",
                                        "{\"key\":\"a\"}",
                                        "{\"key\":[1]}",
                                        "{\"due_after\":\"soon\"}",
                                        "{\"header\":[\"name\"]}",
                                        "{\"key\":[\"a\"],\"key\":[\"b\"]}"};

START_TEST(a_rule_that_is_not_understood_is_refused)
{
    struct error error = {""};
    ck_assert_ptr_null(filter_parse(bytes_of(bad_rules[_i]), &error));
    ck_assert_str_ne(error.text, "");
}

START_TEST(values_are_bounded)
{
    struct error error;
    char value[FILTER_VALUE_BYTES + 2] = "";
    struct filter *filter = filter_new();
    memset(value, 'a', FILTER_VALUE_BYTES + 1);
    ck_assert(!filter_add(filter, FILTER_KEY, value, &error));
    ck_assert(filter_is_empty(filter));
    for (int i = 0; i < FILTER_VALUES; i++)
        with(filter, FILTER_KEY, value + 1);
    ck_assert(!filter_add(filter, FILTER_KEY, "a", &error));
    filter_free(filter);
}

const char *add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, compares_text_exactly, 0, COUNT_OF(texts));
    tcase_add_loop_test(tests, one_time_splits_a_set_in_two, 0, FILTER_TIME_COUNT);
    tcase_add_test(tests, values_are_alternatives_but_headers_and_kinds_add_up);
    tcase_add_test(tests, what_a_message_lacks_does_not_match);
    tcase_add_loop_test(tests, a_rule_that_is_not_understood_is_refused, 0, COUNT_OF(bad_rules));
    tcase_add_test(tests, values_are_bounded);
    return "filter";
}
