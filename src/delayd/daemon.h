/* The process: its loop, signals, reloads, and what it tells systemd. */
#ifndef DELAYD_DELAYD_DAEMON_H
#define DELAYD_DELAYD_DAEMON_H

#include "core/settings.h"

/* Takes over the configuration, which was read from `path`. Returns the exit status. */
int daemon_run(const char *path, struct config *config);

#endif
