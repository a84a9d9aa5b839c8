/* Log lines on standard error, from the loop's thread only. Control characters are escaped. */
#ifndef DELAYD_RUNTIME_LOG_H
#define DELAYD_RUNTIME_LOG_H

#include "core/alloc.h"
#include "core/settings.h"

void log_configure(enum log_level level, enum log_format format);

/* Lines of one format are limited to a burst in each period; the rest are counted. */
PRINTF_LIKE(2, 3) void log_write(enum log_level level, const char *format, ...);

/* Reports the counts of lines held back in periods that have ended. Call it now and then. */
void log_tick(void);

/* Ends every period now. Call it before exiting. */
void log_flush(void);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)

#endif
