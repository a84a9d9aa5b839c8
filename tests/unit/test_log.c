#include <jansson.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/buffer.h"
#include "runtime/log.h"
#include "support.h"

static int original_stderr;
static struct buffer output;

static void capture(void)
{
    FILE *file = allocated(tmpfile());
    original_stderr = dup(STDERR_FILENO);
    dup2(fileno(file), STDERR_FILENO);
    fclose(file);
    unsetenv("JOURNAL_STREAM");
}

static void restore(void)
{
    dup2(original_stderr, STDERR_FILENO);
    buffer_free(&output);
}

static const char *logged(void)
{
    size_t size = (size_t)lseek(STDERR_FILENO, 0, SEEK_CUR);
    output.size = 0;
    ck_assert_int_eq(pread(STDERR_FILENO, buffer_extend(&output, size), size, 0), size);
    buffer_add_number(&output, 0, 1);
    return (const char *)output.data;
}

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, part)); at++)
        count++;
    return count;
}

#define TIME_BYTES strlen("2000-01-01T00:00:00.000Z")

START_TEST(text_has_time_and_level_and_no_control_characters)
{
    log_debug("hidden");
    log_warning("caf\xc3\xa9 %s", "a\nb\x1b[0m\xc2\x9b");
    ck_assert_str_eq(logged() + TIME_BYTES, " warning: caf\xc3\xa9 a\\x0ab\\x1b[0m\\xc2\\x9b\n");
}

START_TEST(json_is_valid_whatever_the_bytes)
{
    log_configure(LOG_LEVEL_DEBUG, LOG_FORMAT_JSON);
    log_debug("\"%s\"", "\xff\n");
    json_t *record = json_loads(logged(), 0, NULL);
    ck_assert_pstr_eq(json_string_value(json_object_get(record, "message")), "\"\\xff\\x0a\"");
    ck_assert_pstr_eq(json_string_value(json_object_get(record, "level")), "debug");
    ck_assert_uint_eq(json_string_length(json_object_get(record, "time")), TIME_BYTES);
    json_decref(record);
}

START_TEST(priorities_are_for_the_journal_only)
{
    struct stat status;
    ck_assert_int_eq(fstat(STDERR_FILENO, &status), 0);
    char *stream = xasprintf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    setenv("JOURNAL_STREAM", stream, 1);
    free(stream);
    log_error("one");
    log_info("two");
    ck_assert_str_eq(logged(), "<3>one\n<6>two\n");
    setenv("JOURNAL_STREAM", "0:0", 1);
    log_info("three");
    ck_assert_ptr_nonnull(strstr(logged(), "Z info: three\n"));
}

START_TEST(a_flood_is_counted_and_hides_nothing_else)
{
    for (int i = 0; i < 1000; i++)
        log_warning("flood %d", i);
    log_warning("another matter");
    ck_assert_uint_eq(count_of(logged(), "flood"), 600);
    ck_assert_uint_eq(count_of(logged(), "another matter"), 1);
    log_flush();
    ck_assert_uint_eq(count_of(logged(), "left out 400 lines like this one: flood 600\n"), 1);
    log_warning("flood %d", 1000);
    ck_assert_uint_eq(count_of(logged(), "flood 1000\n"), 1);
}

const char *add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, capture, restore);
    tcase_add_test(tests, text_has_time_and_level_and_no_control_characters);
    tcase_add_test(tests, json_is_valid_whatever_the_bytes);
    tcase_add_test(tests, priorities_are_for_the_journal_only);
    tcase_add_test(tests, a_flood_is_counted_and_hides_nothing_else);
    return "log";
}
