/* The plugin on each broker node: a connection to it, how much it holds, and how late it fires. */
#ifndef DELAYD_STAGES_NODES_H
#define DELAYD_STAGES_NODES_H

#include "stages/outlet.h"

struct node;

struct nodes *nodes_new(struct engine *engine);
void nodes_free(struct nodes *nodes);

/* A node is connected to only while some route uses the plugin, or it still holds messages. */
void nodes_reconcile(struct nodes *nodes);
void nodes_tick(struct nodes *nodes);
bool nodes_are_wanted(const struct nodes *nodes);
bool nodes_are_quiet(const struct nodes *nodes);

/* Says goodbye, and returns whether that is over. */
bool nodes_close(struct nodes *nodes);

/* Lists the nodes that hold messages and may have restarted, as fed_vouch() wants them. Returns
 * when the latest such doubt began, monotonic, or 0. */
int64_t nodes_list_doubted(const struct nodes *nodes, struct buffer *labels);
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
