/* Configurations from text, for the tests of runtime/config.h. */
#ifndef DELAYD_TESTS_CONFIG_SUPPORT_H
#define DELAYD_TESTS_CONFIG_SUPPORT_H

#include "runtime/config.h"

/* A fixture: an empty working directory, and none of delayd's environment variables. */
void scratch_enter(void);
void scratch_leave(void);

void write_text(const char *path, const char *text);

/* Saves `text` as t.ini and loads it. The first fails the test on an error. */
struct config *must_load(const char *text);
struct config *try_load(const char *text, struct error *error);

/* What config_print() writes. The caller frees it. */
char *printed(const struct config *config);

#endif
