#include "core/names.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/units.h"

static PRINTF_LIKE(1, 2) struct name name_of(const char *format, ...)
{
    struct name name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

struct name name_dead_letter_exchange(const char *daemon)
{
    return name_of("%s.own.dead-letters", daemon);
}

struct name name_inlet_exchange(const char *daemon)
{
    return name_of("%s.own.inlet", daemon);
}

struct name name_receipts_exchange(const char *daemon)
{
    return name_of("%s.own.receipts", daemon);
}

struct name name_intake_queue(const char *daemon, const char *route)
{
    return name_of("%s.intake.%s", daemon, route);
}

struct name name_tier_queue(const char *daemon, int64_t ttl_ms)
{
    return name_of("%s.tier.%s", daemon, duration_format(ttl_ms).text);
}

struct name name_lane_queue(const char *daemon, const char *route, int64_t slot_ms, int turn)
{
    return name_of("%s.lane.%s.%s.%d", daemon, route, duration_format(slot_ms).text, turn);
}

struct name name_returns_queue(const char *daemon)
{
    return name_of("%s.returns", daemon);
}

struct name name_lane_returns_queue(const char *daemon)
{
    return name_of("%s.returns.lanes", daemon);
}

struct name name_receipts_queue(const char *daemon)
{
    return name_of("%s.receipts", daemon);
}

struct name name_witness_queue(const char *daemon, const char *node_label)
{
    return name_of("%s.witness.%s", daemon, node_label);
}

static bool skip(struct bytes *rest, const char *prefix)
{
    if (!bytes_start_with(*rest, prefix))
        return false;
    *rest = bytes_at(rest->data + strlen(prefix), rest->size - strlen(prefix));
    return true;
}

enum own_queue name_classify(const char *daemon, struct bytes queue, struct bytes *route)
{
    if (!skip(&queue, daemon))
        return OWN_QUEUE_NONE;
    if (skip(&queue, ".intake.")) {
        *route = queue;
        return OWN_QUEUE_INTAKE;
    }
    if (skip(&queue, ".tier.") || skip(&queue, ".lane."))
        return OWN_QUEUE_TIER;
    return skip(&queue, ".returns") ? OWN_QUEUE_RETURNS : OWN_QUEUE_NONE;
}
