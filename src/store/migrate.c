#include "store/migrate.h"

#include "core/buffer.h"

static const char *const migrations[] = {
#include "migrations.inc"
};

int migrate_latest(void)
{
    return (int)COUNT_OF(migrations);
}

/* Runs a statement and reads its first value as a number. */
static bool ask(PGconn *connection, const char *sql, int count, const char *const *values,
                int *number, struct error *error)
{
    PGresult *result = session_query(connection, sql, count, values, error);
    if (!result)
        return false;
    if (number)
        *number = (int)strtol(PQgetvalue(result, 0, 0), NULL, 10);
    PQclear(result);
    return true;
}

static bool check_vhost(PGconn *connection, const struct config *config, bool *refused,
                        struct error *error)
{
    PGresult *result = session_query(connection, "SELECT vhost FROM installation", 0, NULL, error);
    if (!result)
        return false;
    size_t size;
    uint8_t *recorded = allocated(PQunescapeBytea((uint8_t *)PQgetvalue(result, 0, 0), &size));
    struct bytes vhost = bytes_of(config->amqp.nodes[0].vhost);
    *refused = !bytes_equal(bytes_at(recorded, size), vhost);
    if (*refused)
        error_format(error,
                     "schema %s was recorded for vhost \"%s\", not \"%s\"; give each vhost its own "
                     "name or database",
                     config->name, bytes_printable(bytes_at(recorded, size)).text,
                     bytes_printable(vhost).text);
    PQfreemem(recorded);
    PQclear(result);
    return !*refused;
}

bool migrate_check(PGconn *connection, const struct config *config, int *version, bool *refused,
                   struct error *error)
{
    *refused = false;
    if (!ask(connection,
             "SELECT count(*) FROM pg_tables WHERE schemaname = $1 AND tablename = 'migration'", 1,
             (const char *[]){config->name}, version, error))
        return false;
    if (*version == 0)
        return true;
    if (!ask(connection, "SELECT max(version) FROM migration", 0, NULL, version, error))
        return false;
    *refused = *version > migrate_latest();
    if (*refused)
        return error_set(error, "schema %s is at version %d, newer than this release's %d",
                         config->name, *version, migrate_latest());
    return check_vhost(connection, config, refused, error);
}

/* The name holds no quote, and has been checked for that. */
static bool run_on_schema(PGconn *connection, const char *before, const char *name,
                          const char *after, struct error *error)
{
    char *sql = xasprintf("%s \"%s\" %s", before, name, after);
    bool ran = session_run(connection, sql, error);
    free(sql);
    return ran;
}

/* CREATE SCHEMA IF NOT EXISTS would need a right that the owner of a ready schema may lack. */
static bool create_schema(PGconn *connection, const char *name, struct error *error)
{
    int exists;
    return ask(connection, "SELECT count(*) FROM pg_namespace WHERE nspname = $1", 1, &name,
               &exists, error) &&
           (exists || run_on_schema(connection, "CREATE SCHEMA", name, "", error)) &&
           session_run(connection,
                       "CREATE TABLE migration (version integer PRIMARY KEY,"
                       " applied_at timestamptz NOT NULL DEFAULT now())",
                       error);
}

static bool upgrade(PGconn *connection, const struct config *config, int version,
                    struct error *error)
{
    if (version == migrate_latest())
        return true;
    if (version == 0 && !create_schema(connection, config->name, error))
        return false;
    for (; version < migrate_latest(); version++)
        if (!session_run(connection, migrations[version], error) ||
            !session_run(
                connection,
                "INSERT INTO migration SELECT coalesce(max(version), 0) + 1 FROM migration", error))
            return error_set(error, "migration %d: %s", version + 1, error->text);
    return run_on_schema(connection, "REVOKE ALL ON ALL FUNCTIONS IN SCHEMA", config->name,
                         "FROM PUBLIC", error) &&
           ask(connection,
               "UPDATE installation SET vhost = coalesce(vhost, convert_to($1, 'UTF8'))", 1,
               (const char *[]){config->amqp.nodes[0].vhost}, NULL, error);
}

static bool register_routes(PGconn *connection, const struct config *config, struct error *error)
{
    struct buffer names = {0};
    char *max_delay = xasprintf("%lld", (long long)config->max_delay_ms);
    char *dedupe_memory = xasprintf("%lld", (long long)config->dedupe_memory_ms);
    buffer_printf(&names, "%s", "");
    for (size_t i = 0; i < config->route_count; i++)
        buffer_printf(&names, "%s%s", i ? "," : "", config->routes[i].name);
    /* An intake is recorded by the daemon that declares it. */
    const char *values[] = {(const char *)names.data, max_delay, dedupe_memory};
    bool registered = ask(connection, "SELECT register(string_to_array($1, ','), NULL, $2, $3)", 3,
                          values, NULL, error);
    free(dedupe_memory);
    free(max_delay);
    buffer_free(&names);
    return registered;
}

bool migrate_apply(PGconn *connection, const struct config *config, int *version, bool *refused,
                   struct error *error)
{
    struct error ignored;
    *refused = false;
    /* The lock keeps daemons that start together from migrating at once. */
    if (session_run(connection, "BEGIN", error) &&
        ask(connection, "SELECT pg_advisory_xact_lock(1684368506, hashtext($1))", 1,
            (const char *[]){config->name}, NULL, error) &&
        migrate_check(connection, config, version, refused, error) &&
        upgrade(connection, config, *version, error) &&
        register_routes(connection, config, error) && session_run(connection, "COMMIT", error))
        return true;
    session_run(connection, "ROLLBACK", &ignored);
    return false;
}
