/* What follows once every value is read: derived values, files, and rules between settings. */
#ifndef DELAYD_RUNTIME_CONFIG_CHECK_H
#define DELAYD_RUNTIME_CONFIG_CHECK_H

#include "core/error.h"
#include "core/settings.h"

/* Relative paths start at `directory`. On error `*field` is the member of `config`, or of one of
 * its routes, that is at fault. */
bool config_complete(struct config *config, const char *directory, const void **field,
                     struct error *error);

#endif
