/* Reading, printing and freeing each kind of value. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "core/units.h"
#include "runtime/config_ini.h"
#include "runtime/config_servers.h"
#include "runtime/config_table.h"
#include "runtime/http.h"

enum {
    MAX_IDENTIFIER_BYTES = 63, /* PostgreSQL's limit for a schema */
    MAX_BROKER_NAME_BYTES = 255
};

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

_Static_assert(sizeof(enum log_level) == sizeof(int), "a choice is stored as an int");

/* The position of `text` among `words`, or -1. */
static int find_word(const char *text, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (strcasecmp(text, words[i]) == 0)
            return i;
    }
    return -1;
}

static char *copy_of(struct bytes text)
{
    return allocated(strndup((const char *)text.data, text.size));
}

static char *lower_copy_of(struct bytes text)
{
    char *copy = copy_of(text);
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

static bool refuse(const char *text, const char *fault, struct error *error)
{
    return error_set(error, "\"%s\" %s", bytes_printable(bytes_of(text)).text, fault);
}

char *identifier_parse(struct bytes text, struct error *error)
{
    char *name = lower_copy_of(text);
    if (*name && text.size <= MAX_IDENTIFIER_BYTES && !name[strspn(name, LOWER_AND_DIGITS "-_")])
        return name;
    error_format(error, "\"%s\" is not a name of 1 to %d letters, digits, '-' and '_'",
                 bytes_printable(text).text, MAX_IDENTIFIER_BYTES);
    free(name);
    return NULL;
}

static bool parse_flag(const char *text, bool *flag, struct error *error)
{
    *flag = find_word(text, WORDS("yes", "true", "on", "1")) >= 0;
    return *flag || find_word(text, WORDS("no", "false", "off", "0")) >= 0 ||
           refuse(text, "is neither yes nor no", error);
}

static bool parse_choice(const struct setting *setting, const char *text, int *choice,
                         struct error *error)
{
    int found = find_word(text, setting->choices);
    if (found >= 0) {
        *choice = found;
        return true;
    }
    refuse(text, "is not one of", error);
    for (size_t i = 0; setting->choices[i]; i++)
        error_format(error, "%s%s %s", error->text, i ? "," : "", setting->choices[i]);
    return false;
}

static struct quantity_text format_amount(const struct setting *setting, int64_t amount)
{
    if (setting->kind != KIND_NUMBER)
        return setting->kind == KIND_SIZE ? size_format(amount) : duration_format(amount);
    struct quantity_text out;
    snprintf(out.text, sizeof out.text, "%" PRId64, amount);
    return out;
}

static bool parse_number(const char *text, int64_t *number, struct error *error)
{
    char *end;
    *number = strtoll(text, &end, 10);
    return !*end || refuse(text, "is not a whole number: write digits only", error);
}

static bool parse_amount(const struct setting *setting, const char *text, int64_t *amount,
                         struct error *error)
{
    bool parsed = setting->kind == KIND_NUMBER ? parse_number(text, amount, error)
                  : setting->kind == KIND_SIZE ? size_parse(text, amount, error)
                                               : duration_parse(text, amount, error);
    if (parsed && (*amount < setting->least || *amount > setting->most))
        return error_set(error, "\"%s\" is not between %s and %s",
                         bytes_printable(bytes_of(text)).text,
                         format_amount(setting, setting->least).text,
                         format_amount(setting, setting->most).text);
    return parsed;
}

static bool check_broker_name(const char *name, bool quoted, struct error *error)
{
    if (strlen(name) > MAX_BROKER_NAME_BYTES)
        return error_set(error, "a name is longer than %d bytes", MAX_BROKER_NAME_BYTES);
    for (const char *at = name; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (iscntrl(byte))
            return refuse(name, "holds a control character", error);
        /* These are far more often a comment, a list or a slip in pasting than part of a name. */
        if (!quoted && (byte > '~' || strchr(";#, \"'", byte)))
            return refuse(name, "is an unusual name: put it in quotes if it is meant", error);
    }
    return true;
}

static bool parse_exchange_type(const char *text, char **type, struct error *error)
{
    *type = lower_copy_of(bytes_of(text));
    if (strcmp(*type, "x-delayed-message") == 0)
        return error_set(error, "write plugin = yes, and here the type that the plugin routes by");
    bool from_a_plugin = bytes_start_with(bytes_of(*type), "x-") &&
                         !(*type)[strspn(*type, LOWER_AND_DIGITS "-_")] &&
                         strlen(*type) <= MAX_BROKER_NAME_BYTES;
    return from_a_plugin || find_word(*type, WORDS("direct", "fanout", "topic", "headers")) >= 0 ||
           refuse(text, "is not direct, fanout, topic, headers or a type that starts with x-",
                  error);
}

/* A comma in quotes or in a password does not end an item. */
static const char *find_item_end(const struct setting *setting, const char *item)
{
    size_t start = strspn(item, " \t");
    const char *comma = strchrnul(item + ini_closing_quote(bytes_of(item), start), ',');
    while (setting->kind == KIND_AMQP_URLS && *comma) {
        const char *next = comma + strspn(comma, ", \t\"'");
        if (!*next || amqp_url_starts(next))
            break;
        comma = strchrnul(comma + 1, ',');
    }
    return comma;
}

static bool add_item(const struct setting *setting, void *field, const char *item, bool quoted,
                     struct error *error)
{
    if (setting->kind == KIND_DURATIONS) {
        struct durations *list = field;
        if (list->count == MAX_DURATIONS)
            return error_set(error, "more than %d durations", MAX_DURATIONS);
        /* "1d 2h" could be one duration or two. */
        const char *space = strpbrk(item, " \t");
        if (space && strpbrk(space, "0123456789"))
            return refuse(item, "needs commas between durations, or no space within one", error);
        return parse_amount(setting, item, &list->ms[list->count++], error);
    }
    struct names *list = field;
    list->items = xreallocarray(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = xstrdup(item);
    return setting->kind == KIND_AMQP_URLS || check_broker_name(item, quoted, error);
}

static bool parse_list(const struct setting *setting, void *field, const char *text, bool quoted,
                       struct error *error)
{
    while (*text) {
        const char *end = find_item_end(setting, text);
        struct bytes written = bytes_trim(bytes_at(text, (size_t)(end - text)));
        struct bytes bare = ini_unquote(written);
        char *item = copy_of(bare);
        bool added =
            !*item || add_item(setting, field, item, quoted || bare.size != written.size, error);
        free(item);
        if (!added)
            return false;
        text = *end ? end + 1 : end;
    }
    return true;
}

static bool parse_present(const struct setting *setting, void *field, const char *text, bool quoted,
                          struct error *error)
{
    char **string = field;
    switch (setting->kind) {
    case KIND_FLAG:
        return parse_flag(text, field, error);
    case KIND_CHOICE:
        return parse_choice(setting, text, field, error);
    case KIND_NUMBER:
    case KIND_DURATION:
    case KIND_SIZE:
        return parse_amount(setting, text, field, error);
    case KIND_DURATIONS:
    case KIND_QUEUES:
    case KIND_AMQP_URLS:
        return parse_list(setting, field, text, quoted, error);
    case KIND_IDENTIFIER:
        *string = identifier_parse(bytes_of(text), error);
        return *string != NULL;
    case KIND_EXCHANGE_TYPE:
        return parse_exchange_type(text, string, error);
    case KIND_EXCHANGE:
        *string = xstrdup(text);
        return check_broker_name(text, quoted, error);
    case KIND_ADDRESS:
        *string = lower_copy_of(bytes_of(text));
        return http_check_address(text, error);
    case KIND_PATH:
    case KIND_POSTGRES_URL:
        *string = xstrdup(text);
        return true;
    }
    return false;
}

static bool means_nothing(const struct setting *setting, const char *text)
{
    bool could_be_a_name = setting->kind == KIND_EXCHANGE || setting->kind == KIND_QUEUES ||
                           setting->kind == KIND_PATH;
    return !*text || (setting->optional && !could_be_a_name &&
                      find_word(text, WORDS("none", "off", "no", "unlimited")) >= 0);
}

bool setting_parse(const struct setting *setting, void *owner, const char *text,
                   struct error *error)
{
    struct bytes written = bytes_trim(bytes_of(text));
    struct bytes bare = ini_unquote(written);
    char *value = copy_of(bytes_trim(bare));
    setting_clear(setting, owner);
    bool parsed = means_nothing(setting, value)
                      ? setting->optional || error_set(error, "needs a value")
                      : parse_present(setting, setting_field(setting, owner), value,
                                      bare.size != written.size, error);
    free(value);
    return parsed;
}

static void format_text(const struct setting *setting, const char *text, struct buffer *out)
{
    char *shown = setting->kind == KIND_AMQP_URLS      ? amqp_url_mask(text)
                  : setting->kind == KIND_POSTGRES_URL ? postgres_url_mask(text)
                                                       : xstrdup(text);
    struct error unused;
    bool is_name = setting->kind == KIND_EXCHANGE || setting->kind == KIND_QUEUES;
    bool plain = is_name ? check_broker_name(shown, false, &unused) : !strpbrk(shown, ";#");
    const char *quote = plain ? "" : strchr(shown, '"') ? "'" : "\"";
    buffer_printf(out, "%s%s%s", quote, shown, quote);
    free(shown);
}

static void format_list(const struct setting *setting, const void *field, struct buffer *out)
{
    const struct durations *durations = field;
    const struct names *names = field;
    size_t count = setting->kind == KIND_DURATIONS ? durations->count : names->count;
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%s", i ? ", " : "");
        if (setting->kind == KIND_DURATIONS)
            buffer_printf(out, "%s", duration_format(durations->ms[i]).text);
        else
            format_text(setting, names->items[i], out);
    }
}

void setting_format(const struct setting *setting, const void *owner, struct buffer *out)
{
    const void *field = setting_field(setting, owner);
    switch (setting->kind) {
    case KIND_FLAG:
        buffer_printf(out, "%s", *(const bool *)field ? "yes" : "no");
        break;
    case KIND_CHOICE:
        buffer_printf(out, "%s", setting->choices[*(const int *)field]);
        break;
    case KIND_NUMBER:
    case KIND_DURATION:
    case KIND_SIZE:
        if (setting->optional && !*(const int64_t *)field)
            buffer_printf(out, "%s", setting->standard);
        else
            buffer_printf(out, "%s", format_amount(setting, *(const int64_t *)field).text);
        break;
    case KIND_DURATIONS:
    case KIND_QUEUES:
    case KIND_AMQP_URLS:
        format_list(setting, field, out);
        break;
    default:
        if (*(char *const *)field)
            format_text(setting, *(char *const *)field, out);
    }
}

void setting_clear(const struct setting *setting, void *owner)
{
    void *field = setting_field(setting, owner);
    struct names *names = field;
    switch (setting->kind) {
    case KIND_FLAG:
    case KIND_CHOICE:
        break;
    case KIND_NUMBER:
    case KIND_DURATION:
    case KIND_SIZE:
        *(int64_t *)field = 0;
        break;
    case KIND_DURATIONS:
        *(struct durations *)field = (struct durations){0};
        break;
    case KIND_QUEUES:
    case KIND_AMQP_URLS:
        for (size_t i = 0; i < names->count; i++)
            free(names->items[i]);
        free(names->items);
        *names = (struct names){0};
        break;
    default:
        free(*(char **)field);
        *(char **)field = NULL;
    }
}
