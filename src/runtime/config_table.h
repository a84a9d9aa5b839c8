/* The one table of settings, and what can be done with a setting's value. */
#ifndef DELAYD_RUNTIME_CONFIG_TABLE_H
#define DELAYD_RUNTIME_CONFIG_TABLE_H

#include "core/buffer.h"
#include "core/error.h"
#include "core/settings.h"

enum section {
    SECTION_DELAYD,
    SECTION_AMQP,
    SECTION_POSTGRES,
    SECTION_PLUGIN,
    SECTION_ROUTE,
    SECTION_COUNT
};

/* How a value is written, and the type of the field that holds it. */
enum kind {
    KIND_FLAG,          /* bool */
    KIND_CHOICE,        /* an enum */
    KIND_NUMBER,        /* int64_t */
    KIND_DURATION,      /* int64_t */
    KIND_SIZE,          /* int64_t */
    KIND_DURATIONS,     /* struct durations */
    KIND_IDENTIFIER,    /* char * */
    KIND_EXCHANGE,      /* char * */
    KIND_EXCHANGE_TYPE, /* char * */
    KIND_ADDRESS,       /* char * */
    KIND_PATH,          /* char * */
    KIND_POSTGRES_URL,  /* char * */
    KIND_QUEUES,        /* struct names */
    KIND_AMQP_URLS      /* struct names */
};

struct setting {
    const char *key;
    size_t offset; /* in struct route_config for a route's setting, otherwise in struct config */
    enum section section;
    enum kind kind;
    const char *standard; /* the default, as it would be typed */
    int64_t least;
    int64_t most;
    const char *const *choices; /* in the order of the enum, then NULL */
    const char *variable;       /* of the environment, which overrides the file */
    bool optional;              /* may be empty, which leaves the field zero */
};

extern const char *const section_names[SECTION_COUNT];
extern const struct setting settings[];
extern const size_t setting_count;

/* `owner` is the struct config or struct route_config that the setting belongs in. */
static inline void *setting_field(const struct setting *setting, const void *owner)
{
    return (char *)owner + setting->offset;
}

/* Replaces the value. `text` may be in quotes. An error never quotes a URL. */
bool setting_parse(const struct setting *setting, void *owner, const char *text,
                   struct error *error);

/* Appends the value as it would be typed, with passwords masked. */
void setting_format(const struct setting *setting, const void *owner, struct buffer *out);
void setting_clear(const struct setting *setting, void *owner);

/* A daemon's or a route's name, folded to lower case. The caller frees it. NULL on error. */
char *identifier_parse(struct bytes text, struct error *error);

#endif
