/* From a file to a struct config: defaults, then the file, then the environment, then the rules
 * between settings. The first fault ends it, and is reported with the place where it was set. */
#include <assert.h>
#include <ctype.h>
#include <libgen.h>
#include <strings.h>

#include "runtime/config.h"
#include "runtime/config_check.h"
#include "runtime/config_ini.h"
#include "runtime/config_table.h"

enum {
    MAX_SPELLING_BYTES = 64
};

/* Where a field got its value. A later origin of the same field wins. */
struct origin {
    const void *field;
    const struct setting *setting;
    unsigned line; /* 0 for a default outside a route */
    bool from_environment;
};

struct loader {
    const char *path;
    struct config *config;
    unsigned section_lines[SECTION_COUNT];
    struct buffer origins;
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The edit distance, ignoring case. */
static size_t spelling_distance(const char *typed, const char *valid)
{
    size_t row[MAX_SPELLING_BYTES + 1] = {0};
    size_t size = strnlen(typed, MAX_SPELLING_BYTES);
    for (size_t i = 0; i <= size; i++)
        row[i] = i;
    for (const char *letter = valid; *letter; letter++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= size; i++) {
            size_t replaced = diagonal + (tolower((unsigned char)typed[i - 1]) != *letter);
            diagonal = row[i];
            row[i] = smaller(replaced, smaller(row[i], row[i - 1]) + 1);
        }
    }
    return row[size];
}

/* Of equally near ones, that of `section`. */
static const struct setting *nearest_setting(enum section section, const char *key)
{
    const struct setting *nearest = settings;
    size_t best = SIZE_MAX;
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        size_t distance = spelling_distance(key, setting->key);
        bool elsewhere = setting->section != section;
        /* Another section's setting is worth naming only if it is plainly the one meant. */
        if (elsewhere && distance > 1)
            continue;
        if (2 * distance + elsewhere < best) {
            best = 2 * distance + elsewhere;
            nearest = setting;
        }
    }
    return nearest;
}

static enum section nearest_section(const char *word)
{
    enum section nearest = SECTION_DELAYD;
    for (enum section section = nearest; section < SECTION_COUNT; section++) {
        if (spelling_distance(word, section_names[section]) <
            spelling_distance(word, section_names[nearest]))
            nearest = section;
    }
    return nearest;
}

static const char *title_suffix(enum section section)
{
    return section == SECTION_ROUTE ? " NAME" : "";
}

static bool fail_at(const struct loader *loader, unsigned line, struct error *error)
{
    return error_set(error, "%s:%u: %s", loader->path, line, error->text);
}

static bool fail_in_field(const struct loader *loader, const void *field, struct error *error)
{
    const struct origin *origins = (const void *)loader->origins.data;
    const struct origin *origin = NULL;
    for (size_t i = 0; i < loader->origins.size / sizeof *origins; i++)
        origin = origins[i].field == field ? &origins[i] : origin;
    assert(origin);
    if (origin->from_environment)
        return error_set(error, "%s: %s", origin->setting->variable, error->text);
    error_format(error, "%s: %s", origin->setting->key, error->text);
    if (origin->line)
        return fail_at(loader, origin->line, error);
    return error_set(error, "%s: the default [%s] %s", loader->path,
                     section_names[origin->setting->section], error->text);
}

static bool assign(struct loader *loader, void *owner, const char *text, struct origin origin,
                   struct error *error)
{
    origin.field = setting_field(origin.setting, owner);
    buffer_add(&loader->origins, bytes_at(&origin, sizeof origin));
    return setting_parse(origin.setting, owner, text, error) ||
           fail_in_field(loader, origin.field, error);
}

/* Of a route whose title is on `line`, or with line 0 of everything else. */
static bool assign_defaults(struct loader *loader, void *owner, unsigned line, struct error *error)
{
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        struct origin origin = {.setting = setting, .line = line};
        if ((setting->section == SECTION_ROUTE) == (line != 0) &&
            !assign(loader, owner, setting->standard, origin, error))
            return false;
    }
    return true;
}

static bool assign_environment(struct loader *loader, struct error *error)
{
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        const char *text = setting->variable ? getenv(setting->variable) : NULL;
        struct origin origin = {.setting = setting, .from_environment = true};
        if (text && !assign(loader, loader->config, text, origin, error))
            return false;
    }
    return true;
}

static const struct setting *identify_entry(enum section section, const struct ini_entry *entries,
                                            size_t index, struct error *error)
{
    const char *key = entries[index].key;
    const struct setting *setting = nearest_setting(section, key);
    if (setting->section != section) {
        error_format(error, "unknown setting \"%s\" here: %s belongs in [%s%s]", key, setting->key,
                     section_names[setting->section], title_suffix(setting->section));
        return NULL;
    }
    if (strcasecmp(setting->key, key) != 0) {
        error_format(error, "unknown setting \"%s\": did you mean %s?", key, setting->key);
        return NULL;
    }
    for (size_t i = 0; i < index; i++) {
        if (strcasecmp(entries[i].key, key) == 0) {
            error_format(error, "%s is already set on line %u", setting->key, entries[i].line);
            return NULL;
        }
    }
    return setting;
}

static struct route_config *add_route(struct config *config, struct bytes typed,
                                      struct error *error)
{
    if (!typed.size || config->route_count == MAX_ROUTES) {
        if (typed.size)
            error_format(error, "more than %d routes", MAX_ROUTES);
        else
            error_format(error, "a route needs a name, as in [route orders]");
        return NULL;
    }
    char *name = identifier_parse(ini_unquote(typed), error);
    if (!name)
        return NULL;
    if (config_route(config, name)) {
        error_format(error, "[route %s] is there twice", name);
        free(name);
        return NULL;
    }
    config->routes[config->route_count].name = name;
    return &config->routes[config->route_count++];
}

/* Returns the struct that the section's settings go into, or NULL on error. */
static void *open_section(struct loader *loader, const struct ini_section *typed,
                          enum section *section, struct error *error)
{
    size_t size = strcspn(typed->title, " \t");
    char *word = allocated(strndup(typed->title, size));
    struct bytes rest = bytes_trim(bytes_of(typed->title + size));
    *section = nearest_section(word);
    bool known = strcasecmp(word, section_names[*section]) == 0;
    if (strncasecmp(word, "route", strlen("route")) == 0)
        *section = SECTION_ROUTE;
    free(word);

    if (!known || (rest.size && *section != SECTION_ROUTE)) {
        error_format(error, "unknown section [%s]: did you mean [%s%s]?",
                     bytes_printable(bytes_of(typed->title)).text, section_names[*section],
                     title_suffix(*section));
        return NULL;
    }
    if (*section == SECTION_ROUTE)
        return add_route(loader->config, rest, error);
    if (loader->section_lines[*section]) {
        error_format(error, "[%s] is already on line %u", section_names[*section],
                     loader->section_lines[*section]);
        return NULL;
    }
    loader->section_lines[*section] = typed->line;
    return loader->config;
}

static bool assign_section(struct loader *loader, const struct ini_section *typed,
                           struct error *error)
{
    enum section section;
    void *owner = open_section(loader, typed, &section, error);
    if (!owner)
        return fail_at(loader, typed->line, error);
    if (section == SECTION_ROUTE && !assign_defaults(loader, owner, typed->line, error))
        return false;
    for (size_t i = 0; i < typed->entry_count; i++) {
        struct origin origin = {.setting = identify_entry(section, typed->entries, i, error),
                                .line = typed->entries[i].line};
        if (!origin.setting)
            return fail_at(loader, origin.line, error);
        if (!assign(loader, owner, typed->entries[i].value, origin, error))
            return false;
    }
    return true;
}

static bool complete(const struct loader *loader, struct error *error)
{
    char *path = xstrdup(loader->path);
    char *directory = realpath(dirname(path), NULL);
    const void *field = NULL;
    bool completed = config_complete(loader->config, directory ? directory : ".", &field, error);
    free(directory);
    free(path);
    return completed || fail_in_field(loader, field, error);
}

struct config *config_load(const char *path, struct error *error)
{
    struct ini_file file;
    bool loaded = ini_read(path, &file, error);
    struct config *config = config_retain(xcalloc(1, sizeof *config));
    config->routes = xcalloc(file.section_count, sizeof *config->routes);
    struct loader loader = {.path = path, .config = config};

    loaded = loaded && assign_defaults(&loader, config, 0, error);
    for (size_t i = 0; loaded && i < file.section_count; i++)
        loaded = assign_section(&loader, &file.sections[i], error);
    loaded = loaded && assign_environment(&loader, error) && complete(&loader, error);

    buffer_free(&loader.origins);
    ini_free(&file);
    if (loaded)
        return config;
    config_release(config);
    return NULL;
}
