#include "store/runs.h"

struct rows *runs_end(struct runs *runs)
{
    if (runs->length) {
        rows_begin(&runs->rows);
        rows_position(&runs->rows, runs->first);
        rows_number(&runs->rows, runs->first.id + runs->length - 1);
    }
    runs->length = 0;
    return &runs->rows;
}

void runs_add(struct runs *runs, struct position position)
{
    if (position.fire_ms != runs->first.fire_ms || position.id != runs->first.id + runs->length) {
        runs_end(runs);
        runs->first = position;
    }
    runs->length++;
}
