#include <time.h>

#include "core/due.h"
#include "samples.h"

struct reading {
    char type;
    const char *value;
    size_t size;
    int64_t expected;
};

#define READING(type, value, expected)                                                             \
    {                                                                                              \
        type, value, sizeof(value) - 1, expected                                                   \
    }

static struct field field_of(struct reading reading)
{
    return (struct field){
        reading.type, bytes_of("x-delay"), bytes_at(reading.value, reading.size), {0}};
}

static const struct reading numbers[] = {
    READING('b', "\x64", 100),
    READING('b', "\x9c", -100),
    READING('B', "\x9c", 156),
    READING('s', "\xff\x9c", -100),
    READING('u', "\xea\x60", 60000),
    READING('I', "\xff\xff\xff\x9c", -100),
    READING('i', "\xff\xff\xff\xff", 4294967295),
    READING('l', "\0\0\0\1\0\0\0\0", 4294967296),
    READING('l', "\x7f\xff\xff\xff\xff\xff\xff\xff", DUE_LIMIT_MS),
    READING('l', "\x80\0\0\0\0\0\0\0", -DUE_LIMIT_MS),
    READING('L', "\xff\xff\xff\xff\xff\xff\xff\xff", DUE_LIMIT_MS),
    READING('f', "\x42\xc9\0\0", 101),
    READING('d', "\x40\x59\0\0\0\0\0\0", 100),
    READING('D', "\2\0\0\x27\x10", 100),
    READING('D', "\2\0\0\x27\x11", 101),
    READING('D', "\0\xff\xff\xff\x9c", -100),
    READING('S', " 100 ", 100),
    READING('x', "100\r\n", 100),
    READING('S', "+1.5e3", 1500),
    READING('S', "0.001", 1),
};

START_TEST(a_number_reads_from_any_type_and_rounds_up)
{
    int64_t number;
    struct error error;
    ck_assert(due_read_number(field_of(numbers[_i]), &number, &error));
    ck_assert_int_eq(number, numbers[_i].expected);
}

static const struct reading nonsense[] = {
    READING('S', "abc", 0),
    READING('S', "", 0),
    READING('S', "10s", 0),
    READING('S', "1,000", 0),
    READING('S', "0x10", 0),
    READING('S', "inf", 0),
    READING('S', "1e999", 0),
    READING('S', "1\0002", 0),
    READING('t', "\1", 0),
    READING('F', "", 0),
    READING('A', "", 0),
    READING('T', "\0\0\0\0\0\0\0\1", 0),
    READING('d', "\x7f\xf8\0\0\0\0\0\0", 0),
};

START_TEST(nonsense_is_refused_by_name)
{
    int64_t number;
    struct error error;
    ck_assert(!due_read_number(field_of(nonsense[_i]), &number, &error));
    ck_assert_ptr_nonnull(strstr(error.text, "x-delay must be a number"));
}

#define REFUSED (-1)

static const struct reading times[] = {
    READING('S', "1800000000123", 1800000000123),
    READING('T', "\0\0\0\0\x6b\x49\xd2\0", 1800000000000),
    READING('S', "2027-01-15T08:00:00Z", 1800000000000),
    READING('S', " 2027-01-15t08:00:00z ", 1800000000000),
    READING('S', "2027-01-15 09:30:00+01:30", 1800000000000),
    READING('S', "2027-01-14T23:00:00.5-09:00", 1800000000500),
    READING('S', "2027-01-15T08:00:00.123000001Z", 1800000000124),
    READING('S', "2028-02-29T00:00:00Z", 1835395200000),
    READING('S', "1960-01-01T00:00:00Z", 0),
    READING('S', "1800000000", REFUSED),
    READING('S', "2027-01-15T08:00:00", REFUSED),
    READING('S', "2027-01-15", REFUSED),
    READING('S', "2027-02-29T00:00:00Z", REFUSED),
    READING('S', "27-01-15T08:00:00Z", REFUSED),
    READING('S', "2027-01-15T08:00:00Z or so", REFUSED),
};

START_TEST(a_time_reads_from_each_form)
{
    int64_t time_ms;
    struct error error;
    bool read = due_read_time(field_of(times[_i]), &time_ms, &error);
    ck_assert_int_eq(read ? time_ms : REFUSED, times[_i].expected);
}

START_TEST(any_date_reads_back)
{
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        time_t seconds = (time_t)random_below(&seed, 5000000000);
        int offset_minutes = (int)random_below(&seed, 1441) - 720;
        int fraction_ms = (int)random_below(&seed, 1000);
        time_t local = seconds + (time_t)offset_minutes * 60;
        struct tm parts;
        char day[32];
        ck_assert(strftime(day, sizeof day, "%FT%T", gmtime_r(&local, &parts)));
        char *text =
            xasprintf("%s.%03d%c%02d:%02d", day, fraction_ms, offset_minutes < 0 ? '-' : '+',
                      abs(offset_minutes) / 60, abs(offset_minutes) % 60);
        int64_t time_ms;
        ck_assert_msg(due_parse_date(bytes_of(text), &time_ms) &&
                          time_ms == seconds * 1000 + fraction_ms,
                      "%s", text);
        free(text);
    }
}

const char *add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_number_reads_from_any_type_and_rounds_up, 0, COUNT_OF(numbers));
    tcase_add_loop_test(tests, nonsense_is_refused_by_name, 0, COUNT_OF(nonsense));
    tcase_add_loop_test(tests, a_time_reads_from_each_form, 0, COUNT_OF(times));
    tcase_add_test(tests, any_date_reads_back);
    return "due times";
}
