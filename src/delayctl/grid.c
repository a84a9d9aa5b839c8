#include "delayctl/grid.h"

#include <stdio.h>

#include "delayctl/display.h"

enum {
    MOST_ROWS = 1000,
    GAP = 2
};

static size_t column_count(const struct grid *grid)
{
    size_t count = 1;
    while (grid->titles[count])
        count++;
    return count;
}

static void take_cell(struct grid *grid, char *text)
{
    size_t capacity = MOST_ROWS * column_count(grid);
    if (grid->count == capacity) {
        grid_print(grid);
        printf("\n");
    }
    if (!grid->cells)
        grid->cells = xcalloc(capacity, sizeof *grid->cells);
    grid->cells[grid->count++] = text;
}

void grid_add(struct grid *grid, const char *text)
{
    take_cell(grid, xstrdup(text));
}

void grid_add_bytes(struct grid *grid, struct bytes bytes, size_t width)
{
    take_cell(grid, display_bytes(bytes, width));
}

/* Row 0 has the titles. */
static const char *cell_at(const struct grid *grid, size_t row, size_t column)
{
    const char *title = grid->titles[column];
    return row ? grid->cells[(row - 1) * column_count(grid) + column] : title + strspn(title, ">?");
}

/* 0 for a column that is left out. */
static size_t column_width(const struct grid *grid, size_t rows, size_t column)
{
    size_t widest = 0;
    for (size_t row = rows; row-- > 0;) {
        if (row == 0 && widest == 0 && grid->titles[column][0] == '?')
            break;
        size_t width = display_width(cell_at(grid, row, column));
        widest = width > widest ? width : widest;
    }
    return widest;
}

static void print_row(const struct grid *grid, const size_t *widths, size_t row)
{
    size_t spaces = 0;
    for (size_t column = 0; grid->titles[column]; column++) {
        if (widths[column] == 0)
            continue;
        const char *text = cell_at(grid, row, column);
        size_t padding = widths[column] - display_width(text);
        size_t before = grid->titles[column][0] == '>' ? padding : 0;
        spaces += before;
        if (*text) {
            printf("%*s%s", (int)spaces, "", text);
            spaces = 0;
        }
        spaces += padding - before + GAP;
    }
    printf("\n");
}

void grid_print(struct grid *grid)
{
    size_t widths[GRID_MOST_COLUMNS] = {0};
    size_t rows = 1 + grid->count / column_count(grid);
    for (size_t column = 0; grid->titles[column]; column++)
        widths[column] = column_width(grid, rows, column);
    for (size_t row = 0; grid->count && row < rows; row++)
        print_row(grid, widths, row);
    for (size_t i = 0; i < grid->count; i++)
        free(grid->cells[i]);
    free((void *)grid->cells);
    grid->cells = NULL;
    grid->count = 0;
}
