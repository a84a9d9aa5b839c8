/* A record that has been read and checked, before it inherits anything or becomes a message. */
#ifndef DELAYD_CORE_DRAFT_H
#define DELAYD_CORE_DRAFT_H

#include <jansson.h>

#include "core/error.h"
#include "core/message.h"
#include "core/properties.h"

/* The keys of a record's `properties`. The headers have none there. */
extern const char *const DRAFT_PROPERTY_KEYS[PROPERTY_COUNT];

/* All zeros is an empty draft. What the record left out is absent. The views last until the next
 * read, which reuses the memory, and may be pointed elsewhere meanwhile. */
struct draft {
    struct bytes routing_key;
    struct properties properties;
    struct bytes body;
    struct {
        struct buffer routing_key;
        struct buffer values[PROPERTY_COUNT];
        struct buffer raw_properties;
        struct buffer encoded_properties;
        struct buffer body;
    } memory;
};

/* `other_keys` is as for record_to_message(). */
bool draft_read(struct draft *draft, const json_t *record, const char *const *other_keys,
                struct error *error);

/* Release it with free(). */
struct message *draft_to_message(struct draft *draft);
void draft_free(struct draft *draft);

#endif
