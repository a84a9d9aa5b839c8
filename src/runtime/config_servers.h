/* The two servers' URLs. They hold passwords, so no error here quotes any part of one. */
#ifndef DELAYD_RUNTIME_CONFIG_SERVERS_H
#define DELAYD_RUNTIME_CONFIG_SERVERS_H

#include "core/error.h"
#include "core/settings.h"

bool amqp_url_starts(const char *text);

/* On success the node owns its strings, until node_clear(). */
bool amqp_url_parse(const char *url, struct node_config *node, struct error *error);
struct node_config node_copy(const struct node_config *node);
void node_clear(struct node_config *node);

bool postgres_url_check(const char *url, struct error *error);

/* A URL that was accepted above, with "***" for each password. The caller frees the result. */
char *amqp_url_mask(const char *url);
char *postgres_url_mask(const char *url);

#endif
