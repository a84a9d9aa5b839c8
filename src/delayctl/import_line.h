/* One line of an import: a record of core/record.h, with its route, due time and identity. */
#ifndef DELAYD_DELAYCTL_IMPORT_LINE_H
#define DELAYD_DELAYCTL_IMPORT_LINE_H

#include "delayctl/command.h"

/* All zeros to begin with. The buffers are reused by each read. */
struct import_line {
    bool skipped; /* it is of another vhost than --vhost, and nothing below is set */
    int64_t route;
    struct message *message;
    struct buffer identity; /* empty if the record has no id */
    struct buffer key;
    struct buffer scratch;
};

bool import_line_read(struct import_line *line, const struct command *command, struct bytes text,
                      struct error *error);
void import_line_free(struct import_line *line);

#endif
