#include "runtime/config_table.h"

#include "core/units.h"

#define DELAYD(key, field) key, offsetof(struct config, field), SECTION_DELAYD
#define AMQP(key, field) key, offsetof(struct config, amqp.field), SECTION_AMQP
#define POSTGRES(key, field) key, offsetof(struct config, postgres.field), SECTION_POSTGRES
#define PLUGIN(key, field) key, offsetof(struct config, plugin.field), SECTION_PLUGIN
#define ROUTE(key, field) key, offsetof(struct route_config, field), SECTION_ROUTE
#define RANGE(low, high) .least = (int64_t)(low), .most = (int64_t)(high)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define OPTIONAL .optional = true
#define CENTURY_MS (36500 * DAY_MS)

const char *const section_names[SECTION_COUNT] = {"delayd", "amqp", "postgres", "plugin", "route"};

const struct setting settings[] = {
    {DELAYD("name", name), KIND_IDENTIFIER, .standard = "delayd"},
    /* Not every broker takes a TTL of 2^32 ms or more. */
    {DELAYD("tiers", tiers), KIND_DURATIONS, "2h, 1d", RANGE(SECOND_MS, 49 * DAY_MS), OPTIONAL},
    {DELAYD("scan_interval", scan_interval_ms), KIND_DURATION, "5m", RANGE(SECOND_MS, DAY_MS)},
    {DELAYD("sprint_memory", sprint_memory_bytes), KIND_SIZE, "64MB",
     RANGE(64 * KILOBYTE, INT64_C(65536) * MEGABYTE)},
    {DELAYD("max_delay", max_delay_ms), KIND_DURATION, "3650d", RANGE(SECOND_MS, CENTURY_MS)},
    {DELAYD("dedupe_memory", dedupe_memory_ms), KIND_DURATION, "7d", RANGE(SECOND_MS, CENTURY_MS)},
    {DELAYD("listen", listen), KIND_ADDRESS, "127.0.0.1:9672", .variable = "DELAYD_LISTEN",
     OPTIONAL},
    {DELAYD("log_level", log_level), KIND_CHOICE, "info",
     CHOICES("error", "warning", "info", "debug")},
    {DELAYD("log_format", log_format), KIND_CHOICE, "text", CHOICES("text", "json")},

    {AMQP("url", urls), KIND_AMQP_URLS, "amqp://guest:guest@127.0.0.1:5672/%2f",
     .variable = "DELAYD_AMQP_URL"},
    {AMQP("password_file", password_file), KIND_PATH, "", OPTIONAL},
    {AMQP("ca_file", ca_file), KIND_PATH, "", OPTIONAL},
    {AMQP("cert_file", cert_file), KIND_PATH, "", OPTIONAL},
    {AMQP("key_file", key_file), KIND_PATH, "", OPTIONAL},
    {AMQP("keep_user_id", keep_user_id), KIND_FLAG, .standard = "no"},
    {AMQP("trust_timestamp", trust_timestamp), KIND_FLAG, .standard = "no"},

    {POSTGRES("url", url), KIND_POSTGRES_URL, "postgresql:///delayd",
     .variable = "DELAYD_POSTGRES_URL"},
    {POSTGRES("password_file", password_file), KIND_PATH, "", OPTIONAL},

    {PLUGIN("capacity", capacity), KIND_NUMBER, "100000", RANGE(0, 100000000)},
    {PLUGIN("max_lag", max_lag_ms), KIND_DURATION, "1s", RANGE(100, HOUR_MS)},
    {PLUGIN("grace", grace_ms), KIND_DURATION, "30s", RANGE(SECOND_MS, DAY_MS)},

    {ROUTE("intake", intake), KIND_EXCHANGE, "", OPTIONAL},
    {ROUTE("target", target), KIND_EXCHANGE, "", OPTIONAL},
    {ROUTE("target_type", target_type), KIND_EXCHANGE_TYPE, "", OPTIONAL},
    {ROUTE("plugin", plugin), KIND_FLAG, .standard = "no"},
    {ROUTE("use_tiers", use_tiers), KIND_FLAG, .standard = "yes"},
    {ROUTE("attempts", attempts), KIND_NUMBER, "10", RANGE(1, 1000000)},
    {ROUTE("unroutable", unroutable), KIND_CHOICE, "retry", CHOICES("retry", "drop")},
    {ROUTE("rate", rate), KIND_NUMBER, "unlimited", RANGE(1, 10000000), OPTIONAL},
    {ROUTE("max_lateness", max_lateness_ms), KIND_DURATION, "", RANGE(1, CENTURY_MS), OPTIONAL},
    {ROUTE("merge", merge), KIND_NUMBER, "0", RANGE(0, MAX_MERGE)},
    {ROUTE("merge_window", merge_window_ms), KIND_DURATION, "0s", RANGE(0, DAY_MS)},
    {ROUTE("key_memory", key_memory_ms), KIND_DURATION, "1d", RANGE(0, CENTURY_MS)},
    {ROUTE("group_timeout", group_timeout_ms), KIND_DURATION, "5m", RANGE(1, CENTURY_MS)},
    {ROUTE("priority_lane", lane_slot_ms), KIND_DURATION, "", RANGE(100, HOUR_MS), OPTIONAL},
    {ROUTE("backoff", backoff), KIND_DURATIONS, "", RANGE(0, CENTURY_MS), OPTIONAL},
    {ROUTE("return_to", return_to), KIND_QUEUES, "", OPTIONAL},
};

const size_t setting_count = COUNT_OF(settings);
