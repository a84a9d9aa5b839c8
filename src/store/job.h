/* A job is a few statements that commit together, with binary parameters and results. */
#ifndef DELAYD_STORE_JOB_H
#define DELAYD_STORE_JOB_H

#include <libpq-fe.h>
#include <sys/queue.h>

#include "core/message.h"
#include "store/array.h"

enum {
    MAX_PARAMETERS = 17,
    MAX_STATEMENTS = 8
};

/* Values given row by row, which become one array parameter for each column. All zeros is empty. */
struct rows {
    struct array columns[MAX_PARAMETERS];
    enum type types[MAX_PARAMETERS];
    size_t column;
    size_t count;
};

void rows_begin(struct rows *rows);
void rows_number(struct rows *rows, int64_t number);

/* Null for 0. */
void rows_optional(struct rows *rows, int64_t number);

/* Null if absent, or NULL. Text must be UTF-8. */
void rows_bytes(struct rows *rows, struct bytes bytes);
void rows_text(struct rows *rows, const char *text);
void rows_position(struct rows *rows, struct position position);
void rows_free(struct rows *rows);

struct statement {
    const char *sql; /* static: its address names the prepared statement */
    struct buffer parameters[MAX_PARAMETERS];
    int parameter_count;
    PGresult *result;
};

struct job;

/* Called after the commit, in the order in which jobs ran; the job is freed afterwards. */
typedef void job_done(void *owner, const struct job *job);

struct job {
    TAILQ_ENTRY(job) entry;
    job_done *done;
    void *owner;
    /* A job is retried until it commits, unless it is `once`: it then comes back `refused`. */
    bool once;
    bool refused;
    size_t weight_bytes; /* of its parameters and the results that it expects */
    int64_t pause_ms;
    int64_t retry_at_ms;
    struct statement statements[MAX_STATEMENTS];
    int statement_count;
};

/* `done` may be NULL. */
struct job *job_new(job_done *done, void *owner);
void job_free(struct job *job);
void job_clear_results(struct job *job);

/* Begins a statement, whose parameters follow in order. Every number is a bigint. */
void job_add(struct job *job, const char *sql);
void job_number(struct job *job, int64_t number);
void job_bytes(struct job *job, struct bytes bytes);
void job_position(struct job *job, struct position position);

/* Takes the columns, and leaves `rows` empty. */
void job_rows(struct job *job, struct rows *rows);

/* Begins a statement with the rows as its first parameters, unless there are none. */
bool job_add_for_rows(struct job *job, const char *sql, struct rows *rows);

/* Reads a result value by value. What it gives is valid until the job is freed. */
struct answer {
    const PGresult *result;
    int row;
    int column;
};

/* The result of the statement with that SQL; it has no rows if the job has no such statement. */
struct answer job_answer(const struct job *job, const char *sql);
bool answer_next(struct answer *answer);

/* Any integer or boolean; 0 for null. */
int64_t answer_number(struct answer *answer);
struct bytes answer_bytes(struct answer *answer);

/* Never NULL. */
const char *answer_text(struct answer *answer);
struct position answer_position(struct answer *answer);

/* A statement's first value; 0 if there is none. */
int64_t job_only_number(const struct job *job, const char *sql);

/* The other rows of the outbox only act on a key. */
#define OUTBOX_IS_MESSAGE "(action IS NULL OR action NOT IN ('done', 'remember'))"

#define MESSAGE_COLUMNS                                                                            \
    "fire_ms, id, due_ms, received_ms, first_id, last_id, recheck_ms, attempts, key, "             \
    "routing_key, properties, body"

/* A view of MESSAGE_COLUMNS. */
struct message answer_message(struct answer *answer);

#endif
