#include "store/admin_query.h"

#include <assert.h>
#include <endian.h>
#include <stdio.h>

#include "store/migrate.h"

enum {
    BINARY = 1
};

bool admin_connect(struct admin *admin, const struct config *config, struct error *error)
{
    bool refused;
    admin->connection = session_connect(config, "delayctl", &refused, error);
    return admin->connection || error_set(error, "PostgreSQL: %s", error->text);
}

bool admin_check_schema(struct admin *admin, const struct config *config, struct error *error)
{
    int version;
    bool refused;
    int64_t forbidden;
    /* A schema that may not be used is left out of the search path, as if it had no tables. */
    if (!admin_ask(admin,
                   "SELECT NOT has_schema_privilege(oid, 'USAGE') FROM pg_namespace"
                   " WHERE nspname = $1",
                   ADMIN_VALUES(admin_text(config->name)), &forbidden, error))
        return false;
    if (forbidden)
        return error_set(error, "PostgreSQL: this login may not use schema %s", config->name);
    if (!migrate_check(admin->connection, config, &version, &refused, error))
        return error_set(error, "PostgreSQL: %s", error->text);
    if (version == 0)
        return error_set(error, "there is no schema %s yet: start delayd, or run delayctl migrate",
                         config->name);
    if (version < migrate_latest())
        return error_set(error, "schema %s is at version %d, not %d: run delayctl migrate",
                         config->name, version, migrate_latest());
    PGresult *result = admin_query(admin, "SELECT tag FROM installation", NULL, error);
    if (!result)
        return false;
    snprintf(admin->tag, sizeof admin->tag, "%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    return true;
}

void admin_close(struct admin *admin)
{
    PQfinish(admin->connection);
    admin->connection = NULL;
}

bool admin_freeze_view(struct admin *admin, struct error *error)
{
    return admin_ask(admin, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", NULL, NULL, error);
}

bool admin_clock_us(struct admin *admin, int64_t *now_us, struct error *error)
{
    return admin_ask(admin, "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint",
                     NULL, now_us, error);
}

struct admin_value admin_number(int64_t number)
{
    return (struct admin_value){.type = TYPE_BIGINT, .is_number = true, .number = number};
}

struct admin_value admin_text(const char *text)
{
    return (struct admin_value){.type = TYPE_TEXT,
                                .bytes = text ? bytes_of(text) : (struct bytes){0}};
}

struct admin_value admin_bytes(struct bytes bytes)
{
    return (struct admin_value){.type = TYPE_BYTEA, .bytes = bytes};
}

struct admin_value admin_numbers(struct array *array)
{
    return (struct admin_value){.type = TYPE_BIGINT_ARRAY, .bytes = array_end(array, TYPE_BIGINT)};
}

struct admin_value admin_byte_strings(struct array *array)
{
    return (struct admin_value){.type = TYPE_BYTEA_ARRAY, .bytes = array_end(array, TYPE_BYTEA)};
}

PGresult *admin_query(struct admin *admin, const char *sql, const struct admin_value *values,
                      struct error *error)
{
    Oid types[ADMIN_MOST_VALUES] = {0};
    const char *data[ADMIN_MOST_VALUES] = {0};
    int sizes[ADMIN_MOST_VALUES] = {0};
    int formats[ADMIN_MOST_VALUES] = {0};
    uint64_t numbers[ADMIN_MOST_VALUES];
    int count = 0;
    for (const struct admin_value *value = values; value && value->type; value++, count++) {
        assert(count < ADMIN_MOST_VALUES);
        numbers[count] = htobe64((uint64_t)value->number);
        struct bytes bytes = value->is_number ? bytes_at(&numbers[count], 8) : value->bytes;
        types[count] = value->type;
        data[count] = (const char *)bytes.data;
        sizes[count] = (int)bytes.size;
        formats[count] = BINARY;
    }
    PGresult *result =
        PQexecParams(admin->connection, sql, count, types, data, sizes, formats, BINARY);
    if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK)
        return result;
    session_error(admin->connection, result, error);
    error_format(error, "PostgreSQL: %s", error->text);
    PQclear(result);
    return NULL;
}

bool admin_ask(struct admin *admin, const char *sql, const struct admin_value *values,
               int64_t *number, struct error *error)
{
    PGresult *result = admin_query(admin, sql, values, error);
    if (!result)
        return false;
    if (number)
        *number = PQntuples(result) ? answer_number(&(struct answer){result, 0, 0}) : 0;
    PQclear(result);
    return true;
}

/* libpq ends binary values with a NUL too. */
const char *admin_optional_text(struct answer *cells)
{
    return (const char *)answer_bytes(cells).data;
}
