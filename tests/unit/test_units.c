#include "core/units.h"
#include "support.h"

static const struct {
    const char *text;
    int64_t ms;
} good_durations[] = {
    {"250ms", 250},   {"30s", 30000},     {"5m", 300000},          {"2h", 7200000},
    {"1d", 86400000}, {" 5 M ", 300000},  {"2 Hours", 7200000},    {"1.1s", 1100},
    {".5s", 500},     {"1h30m", 5400000}, {"1h 30 min", 5400000},  {"0", 0},
    {"0s", 0},        {"010s", 10000},    {"3650d", 315360000000},
};

START_TEST(reads_durations)
{
    struct error error = {""};
    int64_t ms = -1;
    ck_assert_msg(duration_parse(good_durations[_i].text, &ms, &error), "%s", error.text);
    ck_assert_int_eq(ms, good_durations[_i].ms);
}

static const char *const bad_durations[][2] = {
    {"30", "has no unit"},
    {"1h30", "has no unit"},
    {"5 months", "has an unknown unit"},
    {"1e3s", "has an unknown unit"},
    {"", "is not understood"},
    {"-5s", "is not understood"},
    {"1,5s", "is not understood"},
    {"5s 30s", "is not understood"},
    {"0.5ms", "is finer than"},
    {"999999999999999d", "is too large"},
    {"99999999999999999999ms", "is too large"},
};

START_TEST(refuses_durations)
{
    struct error error;
    int64_t ms = 7;
    ck_assert(!duration_parse(bad_durations[_i][0], &ms, &error));
    ck_assert_msg(strstr(error.text, bad_durations[_i][1]), "%s", error.text);
    ck_assert_int_eq(ms, 7);
}

START_TEST(reads_sizes)
{
    struct error error;
    int64_t bytes;
    ck_assert(size_parse("64MB", &bytes, &error) && bytes == 67108864);
    ck_assert(size_parse("64 kib", &bytes, &error) && bytes == 65536);
    ck_assert(size_parse("1.5G", &bytes, &error) && bytes == 1610612736);
    ck_assert(!size_parse("64", &bytes, &error));
    ck_assert(!size_parse("64s", &bytes, &error));
}

START_TEST(prints_the_largest_exact_unit)
{
    ck_assert_str_eq(duration_format(2 * HOUR_MS).text, "2h");
    ck_assert_str_eq(duration_format(24 * HOUR_MS).text, "1d");
    ck_assert_str_eq(duration_format(90 * SECOND_MS).text, "90s");
    ck_assert_str_eq(duration_format(1500).text, "1500ms");
    ck_assert_str_eq(duration_format(0).text, "0s");
    ck_assert_str_eq(size_format(67108864).text, "64MB");
    ck_assert_str_eq(size_format(1025).text, "1025B");
}

START_TEST(what_is_printed_reads_back)
{
    static const int64_t scales[] = {1, 1000, 1024, 60000, 1048576, 86400000};
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        int64_t amount = (int64_t)random_below(&seed, 100000) * scales[i % COUNT_OF(scales)];
        struct error error;
        int64_t back;
        ck_assert(duration_parse(duration_format(amount).text, &back, &error) && back == amount);
        ck_assert(size_parse(size_format(amount).text, &back, &error) && back == amount);
    }
}

const char *add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, reads_durations, 0, COUNT_OF(good_durations));
    tcase_add_loop_test(tests, refuses_durations, 0, COUNT_OF(bad_durations));
    tcase_add_test(tests, reads_sizes);
    tcase_add_test(tests, prints_the_largest_exact_unit);
    tcase_add_test(tests, what_is_printed_reads_back);
    return "units";
}
