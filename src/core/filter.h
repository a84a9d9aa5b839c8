/* The filters of delayctl, which the daemon also applies as purge rules. */
#ifndef DELAYD_CORE_FILTER_H
#define DELAYD_CORE_FILTER_H

#include "core/error.h"
#include "core/message.h"

struct filter;

/* From the JSON that a purge rule stores. NULL on error. */
struct filter *filter_parse(struct bytes json, struct error *error);
void filter_free(struct filter *filter);

/* The route is not the filter's concern. `tag` is as for message_name(). */
bool filter_matches(const struct filter *filter, const char *tag, const struct message *message);

#endif
