#include "core/mark_book.h"
#include "support.h"

static struct mark_book book_of(int marks)
{
    struct mark_book book = {0};
    for (int i = 1; i <= marks; i++)
        mark_book_sent(&book, (int64_t)i * 50);
    return book;
}

START_TEST(only_a_confirmed_mark_gives_credit_and_only_once)
{
    struct mark_book book = book_of(4);
    mark_book_confirm(&book, 2, 2, 7000);
    mark_book_confirm(&book, 1, 3, 8000);
    ck_assert_int_eq(mark_book_behind_ms(&book, 1000), 950);
    ck_assert_int_eq(mark_book_read(&book, 1), 8000);
    ck_assert_int_eq(mark_book_read(&book, 2), 7000);
    ck_assert_int_eq(mark_book_read(&book, 2), 0);
    ck_assert_int_eq(mark_book_read(&book, 9), 0);
    ck_assert_int_eq(mark_book_read(&book, 4), 0);
    ck_assert_int_eq(mark_book_behind_ms(&book, 1000), 0);
    mark_book_clear(&book);
}

START_TEST(purged_marks_give_none_of_their_credit)
{
    struct mark_book book = book_of(100);
    for (uint64_t number = 1; number <= 100; number++)
        mark_book_confirm(&book, 1, number, (int64_t)number * 10);
    ck_assert_int_eq(mark_book_read(&book, 90), 900);
    ck_assert_int_eq(mark_book_read(&book, 3), 0);
    ck_assert_uint_eq(mark_book_unread(&book), 10);
    mark_book_clear(&book);
}

START_TEST(a_full_book_forgets_its_oldest)
{
    struct mark_book book = book_of(MARK_BOOK_ENTRIES + 5);
    mark_book_confirm(&book, 1, book.sent, 42);
    ck_assert_uint_eq(book.capacity, MARK_BOOK_ENTRIES);
    ck_assert_int_eq(mark_book_behind_ms(&book, 1000), 700);
    ck_assert_int_eq(mark_book_read(&book, 5), 0);
    ck_assert_int_eq(mark_book_read(&book, 6), 42);
    mark_book_clear(&book);
}

const char *add_tests(TCase *tests)
{
    tcase_add_test(tests, only_a_confirmed_mark_gives_credit_and_only_once);
    tcase_add_test(tests, purged_marks_give_none_of_their_credit);
    tcase_add_test(tests, a_full_book_forgets_its_oldest);
    return "marks";
}
