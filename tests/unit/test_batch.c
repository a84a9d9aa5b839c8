#include "core/batch.h"

#include "core/record.h"
#include "support.h"

/* Splits `body`, as the body of the message whose record is `envelope`. */
static bool split(const char *envelope, struct bytes body, struct message_list *records,
                  struct error *error)
{
    json_t *record = record_parse(bytes_of(envelope), error);
    struct message *batch = record_to_message(record, NULL, error);
    ck_assert_msg(batch, "%s", error->text);
    batch->body = body;
    bool valid = batch_split(batch, records, error);
    json_decref(record);
    free(batch);
    return valid;
}

static void assert_refused(const char *envelope, struct bytes body, const char *cause)
{
    struct message_list records = {0};
    struct error error;
    ck_assert(!split(envelope, body, &records, &error));
    ck_assert_msg(strstr(error.text, cause), "got: %s", error.text);
    ck_assert_ptr_null(records.first);
}

/* Apostrophes stand for quotation marks. */
static char *json(const char *text)
{
    char *copy = xstrdup(text);
    for (char *mark = strchr(copy, '\''); mark; mark = strchr(mark, '\''))
        *mark = '"';
    return copy;
}

static const struct {
    const char *envelope, *body, *merged_again;
} SPLITS[] = {
    {"{}", " [ ] ", "[]"},
    {"{}", "\xef\xbb\xbf[\r\n\t{'body':'a'} ,\r\n{'body':'b'}\r\n]\r\n",
     "[{'routing_key':'','body':'a'},{'routing_key':'','body':'b'}]"},
    {"{'routing_key':'k'}", "[{},{'routing_key':''},{'routing_key':null}]",
     "[{'routing_key':'k','body':''},{'routing_key':'','body':''},{'routing_key':'k','body':''}]"},
    {"{'properties':{'content_type':'" BATCH_CONTENT_TYPE "','delivery_mode':2,'type':'t'}}",
     "[{'properties':{'content_type':'c','type':'u'}},{}]",
     "[{'routing_key':'','properties':{'content_type':'c','delivery_mode':2,'type':'u'},'body':''},"
     "{'routing_key':'','properties':{'delivery_mode':2,'type':'t'},'body':''}]"},
    {"{'headers':{'a':1,'x-delay':2}}", "[{'headers':{'a':null,'c':3}},{}]",
     "[{'routing_key':'','headers':{'a':null,'c':3,'x-delay':2},'body':''},"
     "{'routing_key':'','headers':{'a':1,'x-delay':2},'body':''}]"},
    {"{'headers':{'x-delay-until':1,'x-opt-delivery-time':1,'x-delay':1,'x-delay-group':'g'}}",
     "[{'headers':{'x-opt-delivery-delay':5}}]",
     "[{'routing_key':'','headers':{'x-opt-delivery-delay':5,'x-delay-group':'g'},'body':''}]"},
    {"{'properties':{'user_id':'shop'}}", "[{'properties':{'user_id':'shop'}}]",
     "[{'routing_key':'','properties':{'user_id':'shop'},'body':''}]"},
};

START_TEST(records_inherit_what_they_leave_out)
{
    char *texts[] = {json(SPLITS[_i].envelope), json(SPLITS[_i].body),
                     json(SPLITS[_i].merged_again)};
    struct message_list records = {0};
    struct buffer merged = {0};
    struct error error = {{0}};
    ck_assert_msg(split(texts[0], bytes_of(texts[1]), &records, &error), "%s", error.text);
    for (const struct message *record = records.first; record; record = record->next)
        ck_assert(batch_add(&merged, record->routing_key, record->properties, record->body));
    batch_end(&merged);
    buffer_add_number(&merged, 0, 1);
    ck_assert_str_eq((char *)merged.data, texts[2]);
    message_list_clear(&records);
    buffer_free(&merged);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
}
END_TEST

static const char *const REFUSALS[][2] = {
    {"", "batch, at line 1, column 1: expected a JSON array"},
    {"{}", "expected a JSON array"},
    {"\xff\xfe[", "in UTF-8"},
    {"[", "batch record 1, at line 1, column 2"},
    {"[{}", "expected ',' or ']' after record 1"},
    {"[{} {}]", "column 5: expected ',' or ']' after record 1"},
    {"[{},]", "batch record 2, at line 1, column 5"},
    {"[{}]]", "column 5: expected nothing after the array"},
    {"[{},\n 7]", "batch record 2, at line 2, column 2: must be an object, not a number"},
    {"[{},\n {\"due\":1}]", "batch record 2, at line 2, column 2: unknown key \"due\""},
    {"[{\"body\":\"\xc3\xa9\",\n\"body\":1}]", "record 1, at line 2, column 6: duplicate"},
    {"[{\"body\":\"\xc3\xa9\"},?]", "record 2, at line 1, column 15: invalid token"},
    {"[{\"properties\":{\"user_id\":\"admin\"}}]", "user_id must be that of the batch"},
};

START_TEST(a_refusal_gives_the_position)
{
    assert_refused("{}", bytes_of(REFUSALS[_i][0]), REFUSALS[_i][1]);
}
END_TEST

static struct buffer empty_records(size_t count)
{
    struct buffer body = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&body, "%c{}", i ? ',' : '[');
    batch_end(&body);
    return body;
}

START_TEST(the_limits_are_exact)
{
    struct message_list records = {0};
    struct error error;
    struct buffer most = empty_records(BATCH_RECORDS);
    struct buffer too_many = empty_records(BATCH_RECORDS + 1);
    while (most.size < BATCH_BYTES)
        buffer_add(&most, bytes_of(" "));
    ck_assert(split("{}", buffer_bytes(&most), &records, &error));
    ck_assert_uint_eq(records.count, BATCH_RECORDS);
    assert_refused("{}", buffer_bytes(&too_many), "at most 10000 records");

    char *heavy = xasprintf("{\"headers\":{\"h\":\"%2000s\"}}", "");
    assert_refused(heavy, buffer_bytes(&most), "with what they inherit");
    buffer_add(&most, bytes_of(" "));
    assert_refused("{}", buffer_bytes(&most), "at most 1048576 bytes, not 1048577");
    free(heavy);
    message_list_clear(&records);
    buffer_free(&most);
    buffer_free(&too_many);
}
END_TEST

START_TEST(a_merged_batch_fills_to_the_byte)
{
    static const size_t AROUND_TWO = 2 * (sizeof "{'routing_key':'','body':''}" - 1) + 3;
    struct bytes no_properties = bytes_at("\0", 2);
    struct bytes nothing = bytes_of("");
    struct buffer body = {0};
    char *filler = xasprintf("%*s", BATCH_BYTES, "");
    ck_assert(batch_add(&body, nothing, no_properties, nothing));
    size_t size = body.size;
    ck_assert(
        !batch_add(&body, nothing, no_properties, bytes_at(filler, BATCH_BYTES - AROUND_TWO + 1)));
    ck_assert_uint_eq(body.size, size);
    ck_assert(batch_add(&body, nothing, no_properties, bytes_at(filler, BATCH_BYTES - AROUND_TWO)));
    batch_end(&body);
    ck_assert_uint_eq(body.size, BATCH_BYTES);

    body.size = 0;
    ck_assert_msg(batch_add(&body, nothing, no_properties, bytes_of(filler)),
                  "the first record is taken whatever its size");
    free(filler);
    buffer_free(&body);
}
END_TEST

START_TEST(the_content_type_is_read_as_a_media_type)
{
    ck_assert(batch_has_type(bytes_of(BATCH_CONTENT_TYPE)));
    ck_assert(batch_has_type(bytes_of(" Application/VND.delayd.batch+JSON ; charset=utf-8")));
    ck_assert(!batch_has_type(bytes_of(BATCH_CONTENT_TYPE "l")));
    ck_assert(!batch_has_type(bytes_of("application/json")));
    ck_assert(!batch_has_type((struct bytes){0}));
}
END_TEST

const char *add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, records_inherit_what_they_leave_out, 0, COUNT_OF(SPLITS));
    tcase_add_loop_test(tests, a_refusal_gives_the_position, 0, COUNT_OF(REFUSALS));
    tcase_add_test(tests, the_limits_are_exact);
    tcase_add_test(tests, a_merged_batch_fills_to_the_byte);
    tcase_add_test(tests, the_content_type_is_read_as_a_media_type);
    return "batch";
}
