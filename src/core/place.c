#include "core/place.h"

#include <sys/param.h>

#include "core/units.h"

bool place_is_large(const struct message *message)
{
    return message->properties.size + message->body.size > LARGE_MESSAGE_BYTES;
}

struct place place_choose(const struct config *config, const struct route_config *route,
                          const struct message *message, int64_t now_ms)
{
    if (!route->use_tiers || place_is_large(message))
        return (struct place){.kind = PLACE_STORE};
    /* The scan interval is the margin for a slow return. */
    for (size_t tier = config->tiers.count; tier-- > 0;)
        if (config->tiers.ms[tier] + config->scan_interval_ms <= message->due_ms - now_ms)
            return (struct place){.kind = PLACE_TIER, .step_ms = config->tiers.ms[tier]};
    if (route->lane_slot_ms) {
        int64_t slot = (message->due_ms - LANE_LEAD_MS) / route->lane_slot_ms;
        int64_t slots_ahead = slot - now_ms / route->lane_slot_ms;
        if (slots_ahead > 0 && slots_ahead <= LANE_SLOTS)
            return (struct place){PLACE_LANE, route->lane_slot_ms, slot};
    }
    return (struct place){.kind = PLACE_STORE};
}

int64_t place_fire_ms(const struct route_config *route, int64_t due_ms)
{
    return route->merge_window_ms ? roundup(due_ms, route->merge_window_ms) : due_ms;
}

int64_t place_retry_pause_ms(int64_t attempts)
{
    return MIN(SECOND_MS << MIN(attempts - 1, 10), 5 * MINUTE_MS);
}
