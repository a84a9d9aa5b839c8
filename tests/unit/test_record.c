#include "core/record.h"

#include "core/field.h"
#include "core/properties.h"
#include "core/value.h"
#include "support.h"

#define RAW(literal)                                                                               \
    {                                                                                              \
        (const uint8_t *)(literal), sizeof(literal) - 1                                            \
    }

static struct message *read_text(struct bytes text, struct error *error)
{
    json_t *record = record_parse(text, error);
    struct message *message = record ? record_to_message(record, NULL, error) : NULL;
    json_decref(record);
    return message;
}

static void assert_round_trip(const struct message *message)
{
    struct error error = {{0}};
    json_t *record = record_from_message(message);
    struct message *back = record_to_message(record, NULL, &error);
    ck_assert_msg(back, "%s", error.text);
    ck_assert(bytes_equal(back->routing_key, message->routing_key));
    ck_assert(bytes_equal(back->properties, message->properties));
    ck_assert(bytes_equal(back->body, message->body));
    json_decref(record);
    free(back);
}

static struct message with_headers(struct bytes headers, struct buffer *memory)
{
    properties_encode(&(struct properties){.values[PROPERTY_HEADERS] = headers}, memory);
    return (struct message){.properties = buffer_bytes(memory)};
}

static char *written(const struct message *message)
{
    struct buffer text = {0};
    record_write(message, &text);
    buffer_add_number(&text, 0, 1);
    return (char *)text.data;
}

/* Each is the header "h", as it is on the wire and in a record. */
static const struct {
    struct bytes wire;
    const char *json;
} VALUES[] = {
    {RAW("V"), "null"},
    {RAW("t\1"), "true"},
    {RAW("t\0"), "false"},
    {RAW("t\2"), "{\"$bool\":2}"},
    {RAW("I\xff\xff\xec\x78"), "-5000"},
    {RAW("I\x7f\xff\xff\xff"), "2147483647"},
    {RAW("l\0\0\0\0\x80\0\0\0"), "2147483648"},
    {RAW("l\x80\0\0\0\0\0\0\0"), "-9223372036854775808"},
    {RAW("l\0\0\0\0\0\0\0\5"), "{\"$int64\":5}"},
    {RAW("b\x80"), "{\"$int8\":-128}"},
    {RAW("B\xff"), "{\"$uint8\":255}"},
    {RAW("s\xff\xfe"), "{\"$int16\":-2}"},
    {RAW("u\xea\x60"), "{\"$uint16\":60000}"},
    {RAW("i\xff\xff\xff\xff"), "{\"$uint32\":4294967295}"},
    {RAW("L\xff\xff\xff\xff\xff\xff\xff\xfe"), "{\"$uint64\":\"0xfffffffffffffffe\"}"},
    {RAW("T\0\0\0\0\x6b\x49\xd2\0"), "{\"$timestamp\":1800000000}"},
    {RAW("D\2\0\0\x07\xcf"), "{\"$decimal\":[2,1999]}"},
    {RAW("d\x3f\xb9\x99\x99\x99\x99\x99\x9a"), "0.1"},
    {RAW("d\x40\0\0\0\0\0\0\0"), "2.0"},
    {RAW("d\x80\0\0\0\0\0\0\0"), "-0.0"},
    {RAW("d\x7f\xf8\0\0\0\0\0\1"), "{\"$double\":\"0x7ff8000000000001\"}"},
    {RAW("f\x3d\xcc\xcc\xcd"), "{\"$float\":0.1}"},
    {RAW("f\xff\x80\0\0"), "{\"$float\":\"0xff800000\"}"},
    {RAW("S\0\0\0\6\xc3\xa9\"\\\n\x1b"), "\"\xc3\xa9\\\"\\\\\\n\\u001b\""},
    {RAW("S\0\0\0\1\xe9"), "{\"$base64\":\"6Q==\"}"},
    {RAW("S\0\0\0\3\xed\xa0\x80"), "{\"$base64\":\"7aCA\"}"},
    {RAW("S\0\0\0\2a\0"), "{\"$base64\":\"YQA=\"}"},
    {RAW("x\0\0\0\3abc"), "{\"$bytes\":\"YWJj\"}"},
    {RAW("x\0\0\0\0"), "{\"$bytes\":\"\"}"},
    {RAW("A\0\0\0\3t\1V"), "[true,null]"},
    {RAW("F\0\0\0\0"), "{}"},
    {RAW("F\0\0\0\6\1zV\1aV"), "{\"z\":null,\"a\":null}"},
    {RAW("F\0\0\0\6\4$refV"), "{\"$ref\":null}"},
    {RAW("F\0\0\0\7\5$int8V"), "{\"$table\":[[\"$int8\",null]]}"},
    {RAW("F\0\0\0\6\1aV\1aV"), "{\"$table\":[[\"a\",null],[\"a\",null]]}"},
    {RAW("F\0\0\0\3\1\xffV"), "{\"$table\":[[{\"$base64\":\"/w==\"},null]]}"},
};

START_TEST(each_value_has_one_exact_spelling)
{
    struct buffer headers = {0};
    struct buffer memory = {0};
    buffer_add_sized(&headers, bytes_of("h"), 1);
    buffer_add(&headers, VALUES[_i].wire);
    struct message message = with_headers(buffer_bytes(&headers), &memory);
    char *expected =
        xasprintf("{\"routing_key\":\"\",\"headers\":{\"h\":%s},\"body\":\"\"}", VALUES[_i].json);
    char *text = written(&message);
    ck_assert_str_eq(text, expected);
    assert_round_trip(&message);
    free(text);
    free(expected);
    buffer_free(&headers);
    buffer_free(&memory);
}
END_TEST

/* The second of each pair is how the first is written back. */
static const char *const READINGS[][2] = {
    {"{}", "{\"routing_key\":\"\",\"body\":\"\"}"},
    {"\xef\xbb\xbf { \"body\" : \"x\" }\r\n", "{\"routing_key\":\"\",\"body\":\"x\"}"},
    {"{\"routing_key\":null,\"headers\":null,\"properties\":{\"type\":null},\"body\":null,"
     "\"body_base64\":\"eA==\"}",
     "{\"routing_key\":\"\",\"body\":\"x\"}"},
    {"{\"body_base64\":\"YWJj\\r\\nZGVm\\n\"}", "{\"routing_key\":\"\",\"body\":\"abcdef\"}"},
    {"{\"routing_key\":\"\\u0000\",\"body\":\"\\u0000\"}",
     "{\"routing_key\":{\"$base64\":\"AA==\"},\"body_base64\":\"AA==\"}"},
    {"{\"headers\":{\"a\":{\"$int32\":1},\"b\":{\"$double\":1},\"c\":{\"$bool\":true}}}",
     "{\"routing_key\":\"\",\"headers\":{\"a\":1,\"b\":1.0,\"c\":true},\"body\":\"\"}"},
    {"{\"properties\":{\"timestamp\":9,\"priority\":0,\"content_type\":\"\"}}",
     "{\"routing_key\":\"\",\"properties\":{\"content_type\":\"\",\"priority\":0,\"timestamp\":9},"
     "\"body\":\"\"}"},
};

START_TEST(other_spellings_read_the_same)
{
    struct error error = {{0}};
    struct message *message = read_text(bytes_of(READINGS[_i][0]), &error);
    ck_assert_msg(message, "%s", error.text);
    char *text = written(message);
    ck_assert_str_eq(text, READINGS[_i][1]);
    free(text);
    free(message);
}
END_TEST

static const char *const REFUSALS[][2] = {
    {"", "not valid JSON"},
    {"[]", "must be a JSON object, not an array"},
    {"{} {}", "not valid JSON at byte 4"},
    {"{\"body\":\"a\",\"body\":\"b\"}", "duplicate object key"},
    {"{\"body\":\"\xe9\"}", "unable to decode byte 0xe9"},
    {"{\"Body\\u001b\":1}", "unknown key \"Body\\x1b\""},
    {"{\"body\":{\"order\":1}}", "body must be a string, not an object"},
    {"{\"body\":\"\",\"body_base64\":\"\"}", "exclude each other"},
    {"{\"body_base64\":\"YWJj-w==\"}", "body_base64 must be base64"},
    {"{\"body_base64\":\"YQ\"}", "body_base64 must be base64"},
    {"{\"body_base64\":\"YQ==YQ==\"}", "body_base64 must be base64"},
    {"{\"routing_key\":7}", "routing_key must be a string, not a number"},
    {"{\"headers\":[]}", "headers must be an object, not an array"},
    {"{\"headers\":{\"$int8\":1}}", "headers must be names and values"},
    {"{\"headers\":{\"h\":[{\"$int8\":128}]}}", "headers \"h\" must be from -128 to 127, not 128"},
    {"{\"headers\":{\"h\":{\"$uint32\":-1}}}", "must be from 0 to 4294967295, not -1"},
    {"{\"headers\":{\"h\":{\"$float\":1e39}}}", "range of a 32-bit float"},
    {"{\"headers\":{\"h\":{\"$double\":\"0x7ff8\"}}}", "must be a number, not a string"},
    {"{\"headers\":{\"h\":{\"$decimal\":1.5}}}", "scale and digits"},
    {"{\"headers\":{\"$table\":[[\"a\"]]}}", "[name, value] pairs"},
    {"{\"headers\":{\"h\":9223372036854775808}}", "too big integer"},
    {"{\"properties\":{\"contentType\":\"a\"}}", "properties has the unknown key \"contentType\""},
    {"{\"properties\":{\"headers\":{}}}", "unknown key \"headers\""},
    {"{\"properties\":{\"priority\":256}}", "\"priority\" must be from 0 to 255, not 256"},
    {"{\"properties\":{\"expiration\":5}}", "\"expiration\" must be a string"},
    {"{\"properties_base64\":\"AAA=\",\"headers\":{}}", "excludes headers"},
    {"{\"properties_base64\":\"gAA=\"}", "well-formed"},
    {"{\"properties_base64\":\"IAAAAAAIAWFBAAAAAT8=\"}", "well-formed"}, /* a: [type '?'] */
};

static void assert_refused(struct bytes text, const char *cause)
{
    struct error error = {{0}};
    ck_assert_ptr_null(read_text(text, &error));
    ck_assert_msg(strstr(error.text, cause), "got: %s", error.text);
}

START_TEST(a_refusal_names_the_cause)
{
    assert_refused(bytes_of(REFUSALS[_i][0]), REFUSALS[_i][1]);
}
END_TEST

START_TEST(short_strings_end_at_255_bytes)
{
    static const char *const AROUND[][2] = {{"{\"routing_key\":\"", "\"}"},
                                            {"{\"properties\":{\"type\":\"", "\"}}"},
                                            {"{\"headers\":{\"", "\":1}}"},
                                            {"{\"headers\":{\"$table\":[[\"", "\",1]]}}"}};
    for (size_t i = 0; i < COUNT_OF(AROUND); i++) {
        struct error error;
        char *longest = xasprintf("%s%255s%s", AROUND[i][0], "", AROUND[i][1]);
        char *too_long = xasprintf("%s%256s%s", AROUND[i][0], "", AROUND[i][1]);
        struct message *message = read_text(bytes_of(longest), &error);
        ck_assert_ptr_nonnull(message);
        assert_refused(bytes_of(too_long), "at most 255 bytes");
        free(message);
        free(longest);
        free(too_long);
    }
}
END_TEST

static const size_t DEPTHS[] = {VALUE_WRITE_DEPTH, VALUE_WRITE_DEPTH + 1, 1000, 500000};

START_TEST(deep_tables_travel_raw)
{
    struct buffer headers = {0};
    struct buffer memory = {0};
    for (size_t below = DEPTHS[_i] - 1; below > 0; below--) {
        field_begin(&headers, bytes_of("n"), 'F');
        buffer_add_number(&headers, (below - 1) * 7, 4);
    }
    struct message message = with_headers(buffer_bytes(&headers), &memory);
    char *text = written(&message);
    ck_assert_int_eq(strstr(text, "properties_base64") != NULL, DEPTHS[_i] > VALUE_WRITE_DEPTH);
    assert_round_trip(&message);
    free(text);
    buffer_free(&headers);
    buffer_free(&memory);
}
END_TEST

START_TEST(deep_json_is_refused)
{
    struct buffer text = {0};
    buffer_printf(&text, "{\"headers\":{\"h\":");
    memset(buffer_extend(&text, VALUE_READ_DEPTH), '[', VALUE_READ_DEPTH);
    memset(buffer_extend(&text, VALUE_READ_DEPTH), ']', VALUE_READ_DEPTH);
    buffer_printf(&text, "}}");
    assert_refused(buffer_bytes(&text), "headers \"h\" must be nested at most 100 deep");
    buffer_free(&text);
}
END_TEST

START_TEST(a_large_binary_body_comes_back)
{
    uint64_t seed = 1;
    struct buffer body = {0};
    while (body.size < 3 * 1024 * 1024 + 2)
        buffer_add_number(&body, random_below(&seed, 256), 1);
    assert_round_trip(&(struct message){.properties = RAW("\0\0"), .body = buffer_bytes(&body)});
    buffer_free(&body);
}
END_TEST

START_TEST(only_the_callers_own_keys_are_passed_over)
{
    struct error error;
    json_t *record = record_parse(bytes_of("{\"due\":1,\"id\":2}"), &error);
    struct message *message =
        record_to_message(record, (const char *[]){"id", "due", NULL}, &error);
    ck_assert_ptr_nonnull(message);
    ck_assert_ptr_null(record_to_message(record, (const char *[]){"due", NULL}, &error));
    ck_assert_str_eq(error.text, "unknown key \"id\"");
    free(message);
    json_decref(record);
}
END_TEST

START_TEST(sql_messages_are_persistent_unless_they_say_otherwise)
{
    struct error error;
    struct buffer out = {0};
    struct bytes absent = {0};
    ck_assert(record_encode_properties(absent, absent, &out, &error));
    ck_assert(bytes_equal(buffer_bytes(&out), (struct bytes)RAW("\x10\0\2")));
    out.size = 0;
    ck_assert(record_encode_properties(bytes_of("{\"a\": null}"),
                                       bytes_of("{\"delivery_mode\": 1}"), &out, &error));
    ck_assert(bytes_equal(buffer_bytes(&out), (struct bytes)RAW("\x30\0\0\0\0\3\1aV\1")));
    ck_assert(!record_encode_properties(absent, bytes_of("3"), &out, &error));
    ck_assert_str_eq(error.text, "properties: must be a JSON object, not a number");
    buffer_free(&out);
}
END_TEST

/* Few distinct pieces, so that names repeat and collide with the typed forms. */
static void add_random_text(uint64_t *seed, size_t length_width, struct buffer *out)
{
    static const struct bytes PIECES[] = {
        RAW("a"),    RAW("b"),       RAW("\0"),     RAW("\xff"),    RAW("\xe2\x82\xac"),
        RAW("\""),   RAW("\\"),      RAW("$table"), RAW("$base64"), RAW("$int8"),
        RAW("\x01"), RAW("\xc0\x80")};
    struct buffer text = {0};
    for (uint64_t left = random_below(seed, 3); left > 0; left--)
        buffer_add(&text, PIECES[random_below(seed, COUNT_OF(PIECES))]);
    buffer_add_sized(out, buffer_bytes(&text), length_width);
    buffer_free(&text);
}

static void add_random_number(uint64_t *seed, size_t width, struct buffer *out)
{
    static const uint8_t EDGES[] = {0, 0, 0xff, 0xff, 0x7f, 0x80};
    bool near_edge = random_below(seed, 2);
    for (size_t i = 0; i < width; i++)
        buffer_add_number(
            out, near_edge ? EDGES[random_below(seed, sizeof EDGES)] : random_below(seed, 256), 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): a field has fewer than one child on average */
static void add_random_fields(uint64_t *seed, char parent, struct buffer *out)
{
    static const char TYPES[] = "VtbBsuIifDlLdTSxAFF";
    size_t begun = buffer_begin_sized(out);
    for (uint64_t left = random_below(seed, 7); left > 0; left--) {
        char type = TYPES[random_below(seed, strlen(TYPES))];
        if (parent == 'F')
            add_random_text(seed, 1, out);
        buffer_add_number(out, (uint8_t)type, 1);
        if (type == 'A' || type == 'F')
            add_random_fields(seed, type, out);
        else if (field_width(type) < 0)
            add_random_text(seed, 4, out);
        else
            add_random_number(seed, (size_t)field_width(type), out);
    }
    buffer_end_sized(out, begun);
}

START_TEST(random_messages_come_back_byte_for_byte)
{
    uint64_t seed = (uint64_t)_i + 1;
    for (int round = 0; round < 2000; round++) {
        struct buffer wire = {0};
        uint64_t flags = random_below(&seed, 1 << PROPERTY_COUNT) << 2;
        add_random_text(&seed, 1, &wire);
        add_random_text(&seed, 1, &wire);
        buffer_add_number(&wire, flags, 2);
        for (enum property property = 0; property < PROPERTY_COUNT; property++) {
            if (!(flags & (0x8000U >> property)))
                continue;
            if (property == PROPERTY_HEADERS)
                add_random_fields(&seed, 'F', &wire);
            else if (property_width(property))
                add_random_number(&seed, property_width(property), &wire);
            else
                add_random_text(&seed, 1, &wire);
        }
        struct reader reader = reader_of(buffer_bytes(&wire));
        struct message message = {.routing_key = reader_sized(&reader, 1)};
        message.body = reader_sized(&reader, 1);
        message.properties = reader.rest;
        assert_round_trip(&message);
        buffer_free(&wire);
    }
}
END_TEST

static const struct {
    const char *raw, *json;
} UNUSUAL[] = {
    {"\"", "\\\""}, {"\\", "\\\\"}, {"\x1f", "\\u001f"}, {"\xc3\xa9", "\xc3\xa9"}, {"\xc3", NULL}};

/* Text is scanned in blocks, so each place within and between them counts. */
START_TEST(an_unusual_byte_is_noticed_anywhere_in_a_body)
{
    const char *plain = "abcdefghijklmnopqrstuvwxyzabcdefghijklmnopqrstuvwxyz";
    for (int at = 0; at <= (int)strlen(plain); at++) {
        char *body = xasprintf("%.*s%s%s", at, plain, UNUSUAL[_i].raw, plain + at);
        char *expected = UNUSUAL[_i].json ? xasprintf("\"body\":\"%.*s%s%s\"}", at, plain,
                                                      UNUSUAL[_i].json, plain + at)
                                          : xstrdup("\"body_base64\":");
        char *text = written(&(struct message){.body = bytes_of(body)});
        ck_assert_msg(strstr(text, expected), "%s", text);
        free(text);
        free(expected);
        free(body);
    }
}
END_TEST

const char *add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_value_has_one_exact_spelling, 0, COUNT_OF(VALUES));
    tcase_add_loop_test(tests, other_spellings_read_the_same, 0, COUNT_OF(READINGS));
    tcase_add_loop_test(tests, a_refusal_names_the_cause, 0, COUNT_OF(REFUSALS));
    tcase_add_test(tests, short_strings_end_at_255_bytes);
    tcase_add_loop_test(tests, deep_tables_travel_raw, 0, COUNT_OF(DEPTHS));
    tcase_add_loop_test(tests, an_unusual_byte_is_noticed_anywhere_in_a_body, 0, COUNT_OF(UNUSUAL));
    tcase_add_test(tests, deep_json_is_refused);
    tcase_add_test(tests, a_large_binary_body_comes_back);
    tcase_add_test(tests, only_the_callers_own_keys_are_passed_over);
    tcase_add_test(tests, sql_messages_are_persistent_unless_they_say_otherwise);
    tcase_add_loop_test(tests, random_messages_come_back_byte_for_byte, 0, 10);
    return "record";
}
