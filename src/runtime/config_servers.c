#include "runtime/config_servers.h"

#include <ctype.h>
#include <libpq-fe.h>
#include <strings.h>

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#else
#include <amqp.h>
#endif

#include "core/buffer.h"

enum {
    MAX_SHORT_STRING_BYTES = 255
};

#define MASK "***"

bool amqp_url_starts(const char *text)
{
    return strncasecmp(text, "amqp://", strlen("amqp://")) == 0 ||
           strncasecmp(text, "amqps://", strlen("amqps://")) == 0;
}

static const char *after_scheme(const char *url)
{
    return strstr(url, "://") + strlen("://");
}

/* rabbitmq-c wants the scheme in lower case, and the login free of delimiters that people leave
 * unescaped in passwords. The login ends at the last '@'. */
static char *strict_form(const char *url)
{
    const char *login = after_scheme(url);
    const char *login_end = strrchr(login, '@');
    const char *separator = strchr(login, ':');
    struct buffer out = {0};
    for (const char *at = url; *at; at++) {
        if (at < login)
            buffer_printf(&out, "%c", tolower((unsigned char)*at));
        else if (login_end && at < login_end && at != separator && strchr(":@?#[]", *at))
            buffer_printf(&out, "%%%02x", *at);
        else
            buffer_printf(&out, "%c", *at);
    }
    return (char *)out.data;
}

static bool is_host(const char *host)
{
    for (const char *at = host; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr(".-_:%", *at))
            return false;
    }
    return *host && strlen(host) <= MAX_SHORT_STRING_BYTES;
}

static void fill_node(struct node_config *node, struct amqp_connection_info *parts)
{
    node->host = xstrdup(parts->host);
    for (char *at = node->host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    node->port = parts->port;
    node->label = strchr(node->host, ':') ? xasprintf("[%s]:%d", node->host, node->port)
                                          : xasprintf("%s:%d", node->host, node->port);
    node->tls = parts->ssl;
    node->user = xstrdup(parts->user);
    node->password = xstrdup(parts->password);
    /* By the letter a final slash names the vhost "", but it is always meant as the default. */
    node->vhost = xstrdup(*parts->vhost ? parts->vhost : "/");
}

bool amqp_url_parse(const char *url, struct node_config *node, struct error *error)
{
    if (!amqp_url_starts(url))
        return error_set(error, "does not start with amqp:// or amqps://");
    const char *login_end = strrchr(url, '@');
    if (login_end && strchrnul(after_scheme(url), '/') < login_end)
        return error_set(error, "has a / before its last @: write / in a password as %%2f, @ in a "
                                "vhost as %%40, and commas between URLs");

    /* A second host without its scheme would otherwise become part of the vhost. */
    bool more_follows = strchr(login_end ? login_end : url, ',') != NULL;
    char *strict = strict_form(url);
    struct amqp_connection_info parts;
    amqp_default_connection_info(&parts);
    bool parsed = amqp_parse_url(strict, &parts) == AMQP_STATUS_OK && is_host(parts.host) &&
                  parts.port > 0 && strlen(parts.vhost) <= MAX_SHORT_STRING_BYTES && !more_follows;
    if (parsed) {
        fill_node(node, &parts);
        node->names_user = login_end != NULL;
    }
    free(strict);
    return parsed || error_set(error, "is not of the form amqp://user:password@host:port/vhost, "
                                      "with %% written as %%25 and no ?options");
}

struct node_config node_copy(const struct node_config *node)
{
    struct node_config copy = *node;
    copy.label = xstrdup(node->label);
    copy.host = xstrdup(node->host);
    copy.user = xstrdup(node->user);
    copy.password = xstrdup(node->password);
    copy.vhost = xstrdup(node->vhost);
    return copy;
}

void node_clear(struct node_config *node)
{
    free(node->label);
    free(node->host);
    free(node->user);
    free(node->password);
    free(node->vhost);
    *node = (struct node_config){0};
}

char *amqp_url_mask(const char *url)
{
    const char *login_end = strrchr(url, '@');
    const char *separator = strchr(after_scheme(url), ':');
    if (!login_end || !separator || separator > login_end)
        return xstrdup(url);
    return xasprintf("%.*s:" MASK "%s", (int)(separator - url), url, login_end);
}

/* libpq ends a URL's login at the first '@' or '/'. The rest of a password that holds one becomes
 * the host, port or database, which connection errors then print. */
static bool password_spills(const char *url)
{
    if (!bytes_start_with(bytes_of(url), "postgres://") &&
        !bytes_start_with(bytes_of(url), "postgresql://"))
        return false;
    const char *login = after_scheme(url);
    const char *login_end = login + strcspn(login, "@/");
    const char *rest = *login_end ? login_end + 1 : login_end;
    return memchr(login, ':', (size_t)(login_end - login)) && rest[strcspn(rest, "@?")] == '@';
}

bool postgres_url_check(const char *url, struct error *error)
{
    /* libpq's own message quotes the text, password and all. */
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    if (!options)
        return error_set(error, "libpq does not accept it: write postgresql://user@host/database, "
                                "with %% as %%25, or host=... dbname=..., and check option names");
    PQconninfoFree(options);
    if (password_spills(url))
        return error_set(error, "write @ in a password or a name as %%40, and / as %%2f");
    return true;
}

static void add_option(struct buffer *out, const char *keyword, const char *value)
{
    const char *quote = !*value || strpbrk(value, " \t'") ? "'" : "";
    buffer_printf(out, "%s%s=%s", out->size ? " " : "", keyword, quote);
    for (const char *at = value; *at; at++)
        buffer_printf(out, "%s%c", strchr("'\\", *at) ? "\\" : "", *at);
    buffer_printf(out, "%s", quote);
}

/* A password can stand in several places, so a string with one is rebuilt from libpq's reading. */
char *postgres_url_mask(const char *url)
{
    PQconninfoOption *options = allocated(PQconninfoParse(url, NULL));
    struct buffer out = {0};
    bool masked = false;
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (!option->val)
            continue;
        bool secret = strcmp(option->dispchar, "*") == 0;
        add_option(&out, option->keyword, secret ? MASK : option->val);
        masked |= secret;
    }
    PQconninfoFree(options);
    char *shown = xstrdup(masked ? (char *)out.data : url);
    buffer_free(&out);
    return shown;
}
