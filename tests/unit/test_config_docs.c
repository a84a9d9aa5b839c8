/* Holds the sample file and the manual to the settings table. Run from the top of the tree. */
#include "runtime/config.h"
#include "runtime/config_ini.h"
#include "runtime/config_table.h"
#include "support.h"

#define SAMPLE "etc/delayd.ini"
#define MANUAL "docs/configuration.md"

/* The text from `opening` up to `closing`, or to the end. The caller frees it. */
static char *part_of(const char *path, const char *opening, const char *closing)
{
    struct error error = {""};
    char *text = text_file_read(path, 1 << 20, &error);
    ck_assert_msg(text, "%s", error.text);
    const char *start = strstr(text, opening);
    ck_assert_msg(start, "%s lacks %s", path, opening);
    const char *end = strstr(start + 1, closing);
    char *part = allocated(strndup(start, end ? (size_t)(end - start) + 1 : strlen(start)));
    free(text);
    return part;
}

/* How many lines start with `mark` and a lower-case letter. */
static size_t count_entries(const char *text, const char *mark)
{
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, mark)); at++)
        count += at[strlen(mark)] >= 'a' && at[strlen(mark)] <= 'z';
    return count;
}

/* Each setting of the section is in `part` with its default, between `mark` and `end`. */
static void check_part(const char *part, enum section section, const char *mark, const char *end)
{
    size_t count = 0;
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        if (setting->section != section)
            continue;
        char *entry = xasprintf("%s%s =%s%s%s", mark, setting->key, *setting->standard ? " " : "",
                                setting->standard, end);
        ck_assert_msg(strstr(part, entry), "[%s] lacks %s", section_names[section], entry);
        free(entry);
        count++;
    }
    ck_assert_uint_eq(count_entries(part, mark), count);
}

START_TEST(the_sample_shows_every_default)
{
    bool route = _i == SECTION_ROUTE;
    char *title = xasprintf(route ? "\n;[%s NAME]" : "\n[%s]", section_names[_i]);
    char *part = part_of(SAMPLE, title, _i >= SECTION_PLUGIN ? "\n;[" : "\n[");
    check_part(part, _i, "\n;", "\n");
    free(part);
    free(title);
}

START_TEST(the_manual_gives_every_default)
{
    char *title = xasprintf("\n## Section [%s", section_names[_i]);
    char *part = part_of(MANUAL, title, "\n## ");
    check_part(part, _i, "\n- `", "`");
    free(part);
    free(title);
}

START_TEST(the_sample_loads)
{
    struct error error = {""};
    struct config *config = config_load(SAMPLE, &error);
    ck_assert_msg(config, "%s", error.text);
    config_release(config);
}

const char *add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_sample_shows_every_default, 0, SECTION_COUNT);
    tcase_add_loop_test(tests, the_manual_gives_every_default, 0, SECTION_COUNT);
    tcase_add_test(tests, the_sample_loads);
    return "config docs";
}
