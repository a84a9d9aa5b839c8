/* The marks of one intake that have been sent and not yet read, numbered from 1. */
#ifndef DELAYD_CORE_MARK_BOOK_H
#define DELAYD_CORE_MARK_BOOK_H

#include <stddef.h>
#include <stdint.h>

enum {
    /* Beyond this the oldest are forgotten, and give no credit when they are read. */
    MARK_BOOK_ENTRIES = 32768
};

struct mark_entry {
    int64_t sent_ms;      /* monotonic */
    int64_t confirmed_ms; /* wall time; 0 until it is confirmed */
};

/* All zeros is empty. */
struct mark_book {
    struct mark_entry *ring;
    size_t capacity;
    uint64_t sent;
    uint64_t retired;
    uint64_t confirmed; /* all up to this one are */
};

/* Empties it, and numbering starts again. */
void mark_book_clear(struct mark_book *book);
void mark_book_sent(struct mark_book *book, int64_t now_ms);
void mark_book_confirm(struct mark_book *book, uint64_t first, uint64_t last, int64_t wall_ms);

/* Retires a mark, and any before it, which must have been lost. Returns a time by which all that
 * was ahead of it had arrived, or 0 if none is known. */
int64_t mark_book_read(struct mark_book *book, uint64_t number);
size_t mark_book_unread(const struct mark_book *book);

/* The age of the oldest unread mark; 0 if there is none. */
int64_t mark_book_behind_ms(const struct mark_book *book, int64_t now_ms);

#endif
