/* Deletes fed rows when their receipts come back, and gives the sprint those whose receipts do not.
 */
#ifndef DELAYD_STAGES_BACKSTOP_H
#define DELAYD_STAGES_BACKSTOP_H

#include "stages/engine.h"
#include "store/fed.h"

struct backstop *backstop_new(struct engine *engine);
void backstop_free(struct backstop *backstop);
void backstop_tick(struct backstop *backstop);

/* Since when receipts have been consumed without a break, monotonic; 0 if they are not. */
int64_t backstop_listening_since_ms(const struct backstop *backstop);

/* False until the rows that were fed before this term have been counted. */
bool backstop_knows_load(const struct backstop *backstop);

/* Rows have been recorded as fed. */
void backstop_expect(struct backstop *backstop, const char *node, struct receipt receipt,
                     int64_t count);

/* None of this receipt's rows reached the plugin. */
void backstop_recall(struct backstop *backstop, struct receipt receipt);
bool backstop_is_quiet(const struct backstop *backstop);

/* Says goodbye, and returns whether that is over. */
bool backstop_close(struct backstop *backstop);

#endif
