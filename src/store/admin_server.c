#include "store/admin_server.h"

bool admin_read_health(struct admin *admin, struct admin_health *health, struct error *error)
{
    static const char sql[] =
        "SELECT current_setting('fsync')::boolean, current_setting('full_page_writes')::boolean,"
        " (SELECT reset_val <> 'off' FROM pg_settings WHERE name = 'synchronous_commit'),"
        " current_setting('autovacuum')::boolean,"
        " current_setting('synchronous_standby_names') <> '',"
        " (SELECT count(*) FROM pg_stat_replication),"
        " (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'message'::regclass),"
        " (SELECT count(*) FROM pg_proc WHERE pronamespace = home.oid"
        "  AND has_function_privilege('public', oid, 'EXECUTE'))"
        " + (SELECT count(*) FROM pg_class WHERE relnamespace = home.oid AND relkind IN ('r', 'v')"
        "  AND has_table_privilege('public', oid, 'SELECT, INSERT, UPDATE, DELETE')),"
        " (extract(epoch FROM now() - oldest.xact_start) * 1000)::bigint, oldest.pid,"
        " (SELECT count(*) FROM purge_rule WHERE NOT swept AND created_at < now() - interval '1m')"
        " FROM pg_namespace home LEFT JOIN (SELECT pid, xact_start FROM pg_stat_activity"
        "  WHERE datname = current_database() AND backend_type = 'client backend'"
        "  AND coalesce(backend_xid, backend_xmin) IS NOT NULL"
        "  ORDER BY xact_start LIMIT 1) oldest ON true"
        " WHERE home.nspname = current_schema()";
    PGresult *result = admin_query(admin, sql, NULL, error);
    if (!result)
        return false;
    struct answer cells = {result, 0, 0};
    health->fsync = answer_number(&cells);
    health->full_page_writes = answer_number(&cells);
    health->synchronous_commit = answer_number(&cells);
    health->autovacuum = answer_number(&cells);
    health->synchronous_replicas = answer_number(&cells);
    health->replicas = answer_number(&cells);
    health->owns_schema = answer_number(&cells);
    health->public_grants = answer_number(&cells);
    health->oldest_transaction_ms = answer_number(&cells);
    health->oldest_transaction_pid = answer_number(&cells);
    health->open_purges = answer_number(&cells);
    PQclear(result);
    return true;
}

/* @ stands for the schema and ? for the login. */
static const char *const grants[] = {
    [ADMIN_ROLE_NONE] = "",
    [ADMIN_ROLE_OWNER] = "CREATE SCHEMA IF NOT EXISTS @ AUTHORIZATION ?;\n",
    [ADMIN_ROLE_APPLICATION] =
        "GRANT USAGE ON SCHEMA @ TO ?;\n"
        "GRANT EXECUTE ON FUNCTION @.schedule(text, text, text, timestamptz, jsonb, jsonb, text, "
        "text) TO ?;\n"
        "GRANT EXECUTE ON FUNCTION @.schedule(text, text, bytea, timestamptz, jsonb, jsonb, text, "
        "text) TO ?;\n"
        "GRANT EXECUTE ON FUNCTION @.cancel, @.reschedule, @.done, @.first_time TO ?;\n",
    [ADMIN_ROLE_READER] = ("GRANT USAGE ON SCHEMA @ TO ?;\n"
                           "GRANT SELECT ON ALL TABLES IN SCHEMA @ TO ?;\n"),
};

/* libpq quotes only for an open connection. */
static void add_identifier(struct buffer *out, const char *name)
{
    buffer_printf(out, "\"");
    for (; *name; name++)
        buffer_printf(out, "%s%c", *name == '"' ? "\"" : "", *name);
    buffer_printf(out, "\"");
}

void admin_write_grants(struct buffer *out, enum admin_role role, const char *schema,
                        const char *login)
{
    buffer_printf(out, "%s", "");
    for (const char *at = grants[role]; *at; at++) {
        if (*at == '@' || *at == '?')
            add_identifier(out, *at == '@' ? schema : login);
        else
            buffer_printf(out, "%c", *at);
    }
}
