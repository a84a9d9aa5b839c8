/* Positions, as runs of consecutive ids, so that one visit to an index finds a whole run. */
#ifndef DELAYD_STORE_RUNS_H
#define DELAYD_STORE_RUNS_H

#include "store/job.h"

/* All zeros is empty. */
struct runs {
    struct rows rows;
    struct position first; /* of the run that is not yet in `rows` */
    int64_t length;
};

void runs_add(struct runs *runs, struct position position);

/* A row for each run: its time, its first id and its last. */
struct rows *runs_end(struct runs *runs);

#endif
