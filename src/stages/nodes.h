/* The plugin on each broker node: a connection to it, how much it holds, and how late it fires. */
#ifndef DELAYD_STAGES_NODES_H
#define DELAYD_STAGES_NODES_H

#include "stages/outlet.h"

struct node;

struct nodes *nodes_new(struct engine *engine);
void nodes_free(struct nodes *nodes);

/* Connects only while some route uses the plugin. */
void nodes_reconcile(struct nodes *nodes);
void nodes_tick(struct nodes *nodes);
bool nodes_are_wanted(const struct nodes *nodes);
bool nodes_are_quiet(const struct nodes *nodes);

/* Says goodbye, and returns whether that is over. */
bool nodes_close(struct nodes *nodes);

void nodes_add_load(struct nodes *nodes, const char *label, int64_t change);
void nodes_probe_returned(struct nodes *nodes, struct receipt probe);

/* The healthy node with the least load, or NULL. */
struct node *nodes_choose(struct nodes *nodes);

const char *node_label(const struct node *node);
int64_t node_room(const struct node *node);
bool node_is_busy(const struct node *node);

/* NULL if it has none for that route. */
struct outlet *node_outlet(const struct node *node, const struct route *route);
void node_finish(struct node *node);

#endif
