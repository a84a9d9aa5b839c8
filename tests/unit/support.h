/* What every unit test program shares. */
#ifndef DELAYD_TESTS_SUPPORT_H
#define DELAYD_TESTS_SUPPORT_H

#include <check.h>
#include <stdint.h>

/* Each test_*.c defines this: it adds its tests and returns the name of its suite. */
const char *add_tests(TCase *tests);

/* A number below `limit`. The sequence depends on the seed alone, so a failure repeats. */
uint64_t random_below(uint64_t *seed, uint64_t limit);

#endif
