#include "core/mark_book.h"

#include <sys/param.h>

#include "core/alloc.h"

enum {
    FIRST_CAPACITY = 16
};

static struct mark_entry *entry(const struct mark_book *book, uint64_t number)
{
    return &book->ring[number % book->capacity];
}

void mark_book_clear(struct mark_book *book)
{
    free(book->ring);
    *book = (struct mark_book){0};
}

size_t mark_book_unread(const struct mark_book *book)
{
    return (size_t)(book->sent - book->retired);
}

static void grow(struct mark_book *book)
{
    size_t capacity = MAX(2 * book->capacity, FIRST_CAPACITY);
    struct mark_entry *ring = xcalloc(capacity, sizeof *ring);
    for (uint64_t number = book->retired + 1; book->capacity && number <= book->sent; number++)
        ring[number % capacity] = *entry(book, number);
    free(book->ring);
    book->ring = ring;
    book->capacity = capacity;
}

void mark_book_sent(struct mark_book *book, int64_t now_ms)
{
    if (mark_book_unread(book) == MARK_BOOK_ENTRIES)
        book->retired++;
    else if (mark_book_unread(book) == book->capacity)
        grow(book);
    *entry(book, ++book->sent) = (struct mark_entry){.sent_ms = now_ms};
}

void mark_book_confirm(struct mark_book *book, uint64_t first, uint64_t last, int64_t wall_ms)
{
    book->confirmed = MAX(book->confirmed, book->retired);
    for (uint64_t number = MAX(first, book->confirmed + 1); number <= MIN(last, book->sent);
         number++) {
        if (!entry(book, number)->confirmed_ms)
            entry(book, number)->confirmed_ms = wall_ms;
        if (number == book->confirmed + 1)
            book->confirmed = number;
    }
}

int64_t mark_book_read(struct mark_book *book, uint64_t number)
{
    if (number <= book->retired || number > book->sent)
        return 0;
    book->retired = number;
    return entry(book, number)->confirmed_ms;
}

int64_t mark_book_behind_ms(const struct mark_book *book, int64_t now_ms)
{
    return mark_book_unread(book) ? now_ms - entry(book, book->retired + 1)->sent_ms : 0;
}
