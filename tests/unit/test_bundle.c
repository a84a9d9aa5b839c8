#include "core/bundle.h"
#include "samples.h"

/* Queues hold bundles for days, so every later release must still open this one. */
static const char version_1[] =
    "\x44\x4c\x59\x42\x01\x00\x00\x00\x00\x00\x00\x00\x09\x06\x6f\x72\x64\x65\x72\x73\x00\x00"
    "\x00\x00\x00\x00\x00\x07\x00\x00\x01\xa3\x18\x5c\x50\x00\x00\x00\x01\xa3\x18\xca\x2d\x00"
    "\x02\x72\x6b\x00\x00\x00\x03\x10\x00\x02\x00\x00\x00\x04\x62\x6f\x64\x79\x10\x27\x5e\x0a"
    "\x6b\xe5\xc6\xf5\x1e\x16\x8d\xe8\xcb\xa4\x3e\x33\xa1\xe4\xa8\xd8\x18\x3b\x66\xc4\xf7\xbc"
    "\x89\x7a\x24\x63\xca\x57";

START_TEST(version_1_opens_and_is_what_is_written)
{
    struct bundle bundle;
    struct message view;
    struct error error;
    ck_assert(bundle_open(LITERAL(version_1), &bundle, &error));
    ck_assert_int_eq(bundle.id, 9);
    assert_bytes(bundle.route, "orders");
    ck_assert(bundle_next(&bundle, &view));
    ck_assert(view.id == 7 && view.received_ms == 1800000000000 && view.due_ms == 1800007200000);
    assert_bytes(view.routing_key, "rk");
    assert_bytes(view.properties, "\\x10\\x00\\x02");
    assert_bytes(view.body, "body");

    struct buffer written = {0};
    bundle_begin(&written, 9, "orders");
    bundle_add(&written, &view);
    bundle_end(&written);
    ck_assert(bytes_equal(buffer_bytes(&written), LITERAL(version_1)));
    ck_assert(!bundle_next(&bundle, &view));
    buffer_free(&written);
}

START_TEST(any_damage_is_noticed)
{
    struct bundle bundle;
    struct error error;
    uint8_t copy[sizeof version_1 - 1];
    for (size_t at = 0; at < sizeof copy; at++) {
        memcpy(copy, version_1, sizeof copy);
        ck_assert(!bundle_open(bytes_at(copy, at), &bundle, &error));
        copy[at] ^= 3;
        ck_assert(!bundle_open(bytes_at(copy, sizeof copy), &bundle, &error));
        ck_assert_ptr_nonnull(strstr(error.text, at == 4 ? "version 2" : "damaged"));
    }
}

START_TEST(a_full_bundle_is_within_its_limit_and_gives_everything_back)
{
    static uint8_t noise[9000];
    uint64_t seed = (uint64_t)_i;
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)random_below(&seed, 256);
    struct message_list members = {0};
    struct buffer body = {0};
    bundle_begin(&body, 1, "r");
    for (int64_t id = 1; id < 1000; id++) {
        struct message view = {.id = id,
                               .due_ms = id * 3,
                               .routing_key = bytes_at(noise + id, random_below(&seed, 256)),
                               .properties = bytes_at(noise, random_below(&seed, 100)),
                               .body = bytes_at(noise + id, random_below(&seed, 8000))};
        if (bundle_has_room(&body, &view)) {
            bundle_add(&body, &view);
            message_list_append(&members, message_copy(&view));
        }
    }
    bundle_end(&body);
    ck_assert(body.size <= BUNDLE_BYTES && body.size > BUNDLE_BYTES - sizeof noise);

    struct bundle bundle;
    struct message view;
    struct error error;
    ck_assert(bundle_open(buffer_bytes(&body), &bundle, &error));
    for (const struct message *member = members.first; member; member = member->next)
        ck_assert(bundle_next(&bundle, &view) && view.id == member->id &&
                  view.due_ms == member->due_ms && bytes_equal(view.body, member->body) &&
                  bytes_equal(view.routing_key, member->routing_key) &&
                  bytes_equal(view.properties, member->properties));
    ck_assert(!bundle_next(&bundle, &view));
    message_list_clear(&members);
    buffer_free(&body);
}

const char *add_tests(TCase *tests)
{
    tcase_add_test(tests, version_1_opens_and_is_what_is_written);
    tcase_add_test(tests, any_damage_is_noticed);
    tcase_add_loop_test(tests, a_full_bundle_is_within_its_limit_and_gives_everything_back, 0, 5);
    return "bundles";
}
