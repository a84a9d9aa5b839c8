/* A table of text in aligned columns. */
#ifndef DELAYD_DELAYCTL_GRID_H
#define DELAYD_DELAYCTL_GRID_H

#include "core/alloc.h"
#include "core/bytes.h"

enum {
    GRID_MOST_COLUMNS = 10
};

/* Give it `titles` and leave the rest zero. A title that begins with '>' is of a column that is
 * aligned to the right; one that begins with '?' is left out if all its cells are empty. */
struct grid {
    const char *titles[GRID_MOST_COLUMNS + 1];
    char **cells;
    size_t count;
};

/* Cells fill rows from left to right. A long table is printed in parts as it grows. */
void grid_add(struct grid *grid, const char *text);

/* As display_bytes() shows them. */
void grid_add_bytes(struct grid *grid, struct bytes bytes, size_t width);

/* Prints what it holds, if anything, and empties it. */
void grid_print(struct grid *grid);

#endif
