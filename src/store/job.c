#include "store/job.h"

#include <assert.h>

static struct array *next_column(struct rows *rows, enum type type)
{
    assert(rows->column < MAX_PARAMETERS);
    rows->types[rows->column] = type;
    return &rows->columns[rows->column++];
}

void rows_begin(struct rows *rows)
{
    rows->column = 0;
    rows->count++;
}

void rows_number(struct rows *rows, int64_t number)
{
    array_add_number(next_column(rows, TYPE_BIGINT), number);
}

void rows_optional(struct rows *rows, int64_t number)
{
    if (number)
        rows_number(rows, number);
    else
        array_add_bytes(next_column(rows, TYPE_BIGINT), (struct bytes){0});
}

void rows_bytes(struct rows *rows, struct bytes bytes)
{
    array_add_bytes(next_column(rows, TYPE_BYTEA), bytes);
}

void rows_text(struct rows *rows, const char *text)
{
    array_add_bytes(next_column(rows, TYPE_TEXT), text ? bytes_of(text) : (struct bytes){0});
}

void rows_position(struct rows *rows, struct position position)
{
    rows_number(rows, position.fire_ms);
    rows_number(rows, position.id);
}

void rows_free(struct rows *rows)
{
    for (size_t i = 0; i < MAX_PARAMETERS; i++)
        buffer_free(&rows->columns[i].encoded);
    *rows = (struct rows){0};
}

struct job *job_new(job_done *done, void *owner)
{
    struct job *job = xcalloc(1, sizeof *job);
    job->done = done;
    job->owner = owner;
    return job;
}

void job_clear_results(struct job *job)
{
    for (int i = 0; i < job->statement_count; i++) {
        PQclear(job->statements[i].result);
        job->statements[i].result = NULL;
    }
}

void job_free(struct job *job)
{
    job_clear_results(job);
    for (int i = 0; i < job->statement_count; i++)
        for (int parameter = 0; parameter < job->statements[i].parameter_count; parameter++)
            buffer_free(&job->statements[i].parameters[parameter]);
    free(job);
}

void job_add(struct job *job, const char *sql)
{
    assert(job->statement_count < MAX_STATEMENTS);
    job->statements[job->statement_count++].sql = sql;
}

static struct buffer *next_parameter(struct job *job)
{
    struct statement *statement = &job->statements[job->statement_count - 1];
    assert(statement->parameter_count < MAX_PARAMETERS);
    return &statement->parameters[statement->parameter_count++];
}

void job_number(struct job *job, int64_t number)
{
    buffer_add_number(next_parameter(job), (uint64_t)number, 8);
}

void job_bytes(struct job *job, struct bytes bytes)
{
    struct buffer *parameter = next_parameter(job);
    buffer_reserve(parameter, bytes.size);
    buffer_add(parameter, bytes);
    job->weight_bytes += bytes.size;
}

void job_position(struct job *job, struct position position)
{
    job_number(job, position.fire_ms);
    job_number(job, position.id);
}

void job_rows(struct job *job, struct rows *rows)
{
    for (size_t i = 0; i < rows->column; i++) {
        job->weight_bytes += array_end(&rows->columns[i], rows->types[i]).size;
        *next_parameter(job) = rows->columns[i].encoded;
    }
    *rows = (struct rows){0};
}

bool job_add_for_rows(struct job *job, const char *sql, struct rows *rows)
{
    if (rows->count == 0)
        return false;
    job_add(job, sql);
    job_rows(job, rows);
    return true;
}

struct answer job_answer(const struct job *job, const char *sql)
{
    for (int i = 0; i < job->statement_count; i++)
        if (job->statements[i].sql == sql)
            return (struct answer){job->statements[i].result, -1, 0};
    return (struct answer){NULL, -1, 0};
}

bool answer_next(struct answer *answer)
{
    answer->column = 0;
    return ++answer->row < PQntuples(answer->result);
}

struct bytes answer_bytes(struct answer *answer)
{
    int column = answer->column++;
    if (PQgetisnull(answer->result, answer->row, column))
        return (struct bytes){0};
    return bytes_at(PQgetvalue(answer->result, answer->row, column),
                    (size_t)PQgetlength(answer->result, answer->row, column));
}

const char *answer_text(struct answer *answer)
{
    struct bytes text = answer_bytes(answer);
    return text.data ? (const char *)text.data : "";
}

int64_t answer_number(struct answer *answer)
{
    struct reader reader = reader_of(answer_bytes(answer));
    return (int64_t)reader_number(&reader, reader.rest.size);
}

int64_t job_only_number(const struct job *job, const char *sql)
{
    struct answer answer = job_answer(job, sql);
    return answer_next(&answer) ? answer_number(&answer) : 0;
}

struct position answer_position(struct answer *answer)
{
    int64_t fire_ms = answer_number(answer);
    return (struct position){fire_ms, answer_number(answer)};
}

struct message answer_message(struct answer *answer)
{
    struct message view = {0};
    view.fire_ms = answer_number(answer);
    view.id = answer_number(answer);
    view.due_ms = answer_number(answer);
    view.received_ms = answer_number(answer);
    view.first_id = answer_number(answer);
    view.last_id = answer_number(answer);
    view.recheck_ms = answer_number(answer);
    view.attempts = (int32_t)answer_number(answer);
    view.key = answer_bytes(answer);
    view.routing_key = answer_bytes(answer);
    view.properties = answer_bytes(answer);
    view.body = answer_bytes(answer);
    return view;
}
