#include "store/session.h"

#include <ctype.h>
#include <string.h>

enum {
    OLDEST_SERVER = 140000
};

static void ignore_notice(void *context, const char *notice)
{
    (void)context;
    (void)notice;
}

bool session_error(const PGconn *connection, const PGresult *result, struct error *error)
{
    /* The primary text alone: a detail can quote a message's content. */
    const char *text = result ? PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) : NULL;
    if (!text)
        text = PQerrorMessage(connection);
    size_t used = 0;
    for (; *text && used < sizeof error->text - 1; text++) {
        if (!isspace((unsigned char)*text))
            error->text[used++] = *text;
        else if (text[1] && !isspace((unsigned char)text[1]))
            error->text[used++] = ' ';
    }
    error->text[used] = '\0';
    return false;
}

static PGresult *checked(PGconn *connection, PGresult *result, struct error *error)
{
    ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK)
        return result;
    session_error(connection, result, error);
    PQclear(result);
    return NULL;
}

PGresult *session_query(PGconn *connection, const char *sql, int count, const char *const *values,
                        struct error *error)
{
    return checked(connection, PQexecParams(connection, sql, count, NULL, values, NULL, NULL, 0),
                   error);
}

bool session_run(PGconn *connection, const char *sql, struct error *error)
{
    PGresult *result = checked(connection, PQexec(connection, sql), error);
    bool ran = result != NULL;
    PQclear(result);
    return ran;
}

static bool host_is_local(const char *host)
{
    return *host == '\0' || *host == '/' || *host == '@' || strcmp(host, "localhost") == 0 ||
           strcmp(host, "::1") == 0 ||
           (strncmp(host, "127.", 4) == 0 && host[strspn(host, "0123456789.")] == '\0');
}

static bool hosts_are_local(const char *hosts)
{
    char *copy = xstrdup(hosts ? hosts : "");
    bool local = true;
    for (char *rest = copy; rest && local;)
        local = host_is_local(strsep(&rest, ","));
    free(copy);
    return local;
}

static const char *option(const PQconninfoOption *options, const char *name, const char *variable)
{
    for (; options && options->keyword; options++)
        if (options->val && strcmp(options->keyword, name) == 0)
            return options->val;
    return getenv(variable);
}

/* libpq's own default accepts any certificate, and falls back to no TLS at all. A service file
 * is left to speak for itself, since a default given here would override it. */
static const char *default_sslmode(const char *url)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool leave = option(options, "sslmode", "PGSSLMODE") ||
                 option(options, "service", "PGSERVICE") ||
                 (hosts_are_local(option(options, "host", "PGHOST")) &&
                  hosts_are_local(option(options, "hostaddr", "PGHOSTADDR")));
    PQconninfoFree(options);
    return leave ? NULL : "verify-full";
}

static bool prepare(PGconn *connection, const struct config *config, struct error *error)
{
    if (PQserverVersion(connection) < OLDEST_SERVER)
        return error_set(error, "PostgreSQL 14 or later is needed");
    /* A commit that is not on disk would be a promise broken. */
    const char *sql = "SELECT set_config('search_path', quote_ident($1) || ', pg_temp', false),"
                      " set_config('default_transaction_isolation', 'read committed', false),"
                      " set_config('jit', 'off', false),"
                      " set_config('synchronous_commit',"
                      "  replace(current_setting('synchronous_commit'), 'off', 'on'), false)";
    const char *values[] = {config->name};
    PGresult *result = session_query(connection, sql, 1, values, error);
    bool prepared = result != NULL;
    PQclear(result);
    return prepared;
}

/* A pooler invents the process id that it gives at login. This runs before any setting is made,
 * so that none is left on a session that other clients share. */
static bool is_direct(PGconn *connection, bool *refused, struct error *error)
{
    PGresult *result = session_query(connection, "SELECT pg_backend_pid()", 0, NULL, error);
    if (!result)
        return false;
    *refused = strtol(PQgetvalue(result, 0, 0), NULL, 10) != PQbackendPID(connection);
    PQclear(result);
    return !*refused ||
           error_set(error, "the connection goes through a pooler, such as PgBouncer, which can "
                            "break the lock that keeps one daemon active; connect directly");
}

PGconn *session_connect(const struct config *config, const char *program, bool *refused,
                        struct error *error)
{
    /* The URL overrides what comes before it, and is overridden by what follows. */
    const char *const settings[][2] = {
        {"fallback_application_name", program},
        {"connect_timeout", "5"},
        {"tcp_user_timeout", "10000"},
        {"keepalives_idle", "5"},
        {"keepalives_interval", "2"},
        {"target_session_attrs", "primary"},
        {"sslmode", default_sslmode(config->postgres.url)},
        {"dbname", config->postgres.url},
        {"password", config->postgres.password},
        {"client_encoding", "UTF8"},
    };
    const char *names[COUNT_OF(settings) + 1] = {0};
    const char *values[COUNT_OF(settings) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        names[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    PGconn *connection = allocated(PQconnectdbParams(names, values, 1));
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    *refused = false;
    if (PQstatus(connection) != CONNECTION_OK)
        session_error(connection, NULL, error);
    else if (is_direct(connection, refused, error) && prepare(connection, config, error))
        return connection;
    PQfinish(connection);
    return NULL;
}
