/* Consumes the shared dead-letter exchange, or the lanes' own, and places again what comes back. */
#ifndef DELAYD_STAGES_RETURNS_H
#define DELAYD_STAGES_RETURNS_H

#include "stages/engine.h"

struct returns *returns_new(struct engine *engine, bool of_lanes);
void returns_free(struct returns *returns);

/* It starts here, when the routes are known. */
void returns_reconcile(struct returns *returns);
void returns_declare(struct returns *returns);
bool returns_are_ready(const struct returns *returns);
bool returns_are_quiet(const struct returns *returns);

#endif
