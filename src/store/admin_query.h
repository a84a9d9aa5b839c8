/* delayctl's connection to the store, and statements with binary values. All of it blocks. */
#ifndef DELAYD_STORE_ADMIN_QUERY_H
#define DELAYD_STORE_ADMIN_QUERY_H

#include "store/job.h"
#include "store/session.h"

struct admin {
    PGconn *connection;
    char tag[16]; /* as for message_name() */
};

/* Connects, whatever state the schema is in. admin_close() is safe after a failure too. */
bool admin_connect(struct admin *admin, const struct config *config, struct error *error);

/* Fails unless the schema is the one that this release works with. */
bool admin_check_schema(struct admin *admin, const struct config *config, struct error *error);
void admin_close(struct admin *admin);

/* From here on, every statement sees the store as it is now, and none may write. */
bool admin_freeze_view(struct admin *admin, struct error *error);

/* The server's clock. */
bool admin_clock_us(struct admin *admin, int64_t *now_us, struct error *error);

/* The rest is for the other admin_ files. */

/* Goes with every change that the daemon must read. */
#define ADMIN_RAISE_VERSION "UPDATE installation SET control_version = control_version + 1"

/* A parameter. Its bytes are borrowed; absent ones are NULL. */
struct admin_value {
    Oid type;
    bool is_number;
    int64_t number;
    struct bytes bytes;
};

enum {
    ADMIN_MOST_VALUES = 20
};

#define ADMIN_VALUES(...) ((const struct admin_value[]){__VA_ARGS__, {0}})

struct admin_value admin_number(int64_t number);
struct admin_value admin_text(const char *text);
struct admin_value admin_bytes(struct bytes bytes);
struct admin_value admin_numbers(struct array *array);
struct admin_value admin_byte_strings(struct array *array);

/* `values` may be NULL. The caller clears the result, which is NULL on error. */
PGresult *admin_query(struct admin *admin, const char *sql, const struct admin_value *values,
                      struct error *error);

/* Runs a statement. `number`, unless NULL, gets its first cell, or 0 if there is none. */
bool admin_ask(struct admin *admin, const char *sql, const struct admin_value *values,
               int64_t *number, struct error *error);

/* As answer_text(), but NULL for null. */
const char *admin_optional_text(struct answer *cells);

#endif
