#include "support.h"

#include <stdlib.h>

uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    unsigned short state[3] = {*seed & 0xffff, (*seed >> 16) & 0xffff, (*seed >> 32) & 0xffff};
    uint64_t high = (uint32_t)jrand48(state);
    uint64_t low = (uint32_t)jrand48(state);
    *seed = state[0] | (uint64_t)state[1] << 16 | (uint64_t)state[2] << 32;
    return (high << 32 | low) % limit;
}

int main(void)
{
    TCase *tests = tcase_create("all");
    Suite *suite = suite_create(add_tests(tests));
    tcase_set_timeout(tests, 60);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
