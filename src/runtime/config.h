/* The configuration file: reading, checking, comparing and printing it. */
#ifndef DELAYD_RUNTIME_CONFIG_H
#define DELAYD_RUNTIME_CONFIG_H

#include <stdio.h>

#include "core/error.h"
#include "core/settings.h"

#ifndef DELAYD_CONFIG_PATH
#define DELAYD_CONFIG_PATH "/etc/delayd/delayd.ini"
#endif

/* Reads the file, the environment overrides and the password files. The caller holds the one
 * reference to the result, which is NULL on error. */
struct config *config_load(const char *path, struct error *error);
struct config *config_retain(struct config *config);
void config_release(struct config *config);

/* Every setting in force, as a file that reads back, but with passwords masked. */
void config_print(const struct config *config, FILE *out);

const struct route_config *config_route(const struct config *config, const char *name);

/* `name`, `listen` and the vhost need a restart. Gives `next` the running values of those that
 * differ, and returns false with a sentence that names them if any did. */
bool config_keep_fixed(struct config *next, const struct config *running, struct error *error);

/* Whether connections made under `a` are the ones that `b` would make. */
bool config_same_servers(const struct config *a, const struct config *b);

#endif
