/* Any bytes as text that is safe in a log, a terminal and JSON. */
#ifndef DELAYD_RUNTIME_ESCAPE_H
#define DELAYD_RUNTIME_ESCAPE_H

/* Control characters become \xNN, and so does every byte above ASCII unless the whole is UTF-8.
 * The caller frees the result. */
char *escape_text(const char *text);

#endif
