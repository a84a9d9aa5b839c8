#include "config_support.h"

#include <check.h>
#include <ftw.h>
#include <unistd.h>

void scratch_enter(void)
{
    char directory[] = "/tmp/delayd-unit-XXXXXX";
    ck_assert(mkdtemp(directory) && chdir(directory) == 0);
    unsetenv("DELAYD_AMQP_URL");
    unsetenv("DELAYD_POSTGRES_URL");
    unsetenv("DELAYD_LISTEN");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

void scratch_leave(void)
{
    char *directory = allocated(get_current_dir_name());
    ck_assert_ptr_nonnull(strstr(directory, "/delayd-unit-"));
    ck_assert_int_eq(nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
    free(directory);
}

void write_text(const char *path, const char *text)
{
    FILE *file = allocated(fopen(path, "w"));
    fputs(text, file);
    ck_assert_int_eq(fclose(file), 0);
}

struct config *try_load(const char *text, struct error *error)
{
    write_text("t.ini", text);
    return config_load("t.ini", error);
}

struct config *must_load(const char *text)
{
    struct error error = {""};
    struct config *config = try_load(text, &error);
    ck_assert_msg(config, "%s", error.text);
    return config;
}

char *printed(const struct config *config)
{
    char *text;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));
    config_print(config, out);
    fclose(out);
    return text;
}
