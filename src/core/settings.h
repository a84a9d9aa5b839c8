/* What the configuration file says, as plain data. runtime/config.h reads and owns it. */
#ifndef DELAYD_CORE_SETTINGS_H
#define DELAYD_CORE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_ROUTES = 500,
    MAX_NODES = 16,
    MAX_DURATIONS = 64,
    MAX_MERGE = 10000
};

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG
};

enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON
};

enum unroutable {
    UNROUTABLE_RETRY,
    UNROUTABLE_DROP
};

struct durations {
    int64_t ms[MAX_DURATIONS];
    size_t count;
};

struct names {
    char **items;
    size_t count;
};

/* Text that is not set is NULL. A number that is not set, or is unlimited, is 0. */
struct route_config {
    char *name; /* lower-case letters, digits, '-' and '_' */
    char *intake;
    char *target; /* NULL with return_to */
    char *target_type;
    bool plugin;
    bool use_tiers;
    int64_t attempts;
    enum unroutable unroutable;
    int64_t rate;
    int64_t max_lateness_ms;
    int64_t merge;
    int64_t merge_window_ms;
    int64_t key_memory_ms;
    int64_t group_timeout_ms;
    int64_t lane_slot_ms;
    struct durations backoff;
    struct names return_to;
};

/* One broker URL, taken apart, with the password file applied. */
struct node_config {
    char *label; /* "host:port": safe to print, and the node's name in the store */
    char *host;
    int port;
    bool tls;
    bool names_user; /* false if `user` is only the default */
    char *user;
    char *password;
    char *vhost; /* the same for all nodes */
};

struct amqp_config {
    struct names urls;
    struct node_config nodes[MAX_NODES];
    size_t node_count;
    char *password_file;
    char *ca_file;
    char *cert_file;
    char *key_file;
    bool keep_user_id;
    bool trust_timestamp;
};

struct postgres_config {
    char *url;
    char *password_file;
    char *password; /* what that file holds */
};

struct plugin_config {
    int64_t capacity;
    int64_t max_lag_ms;
    int64_t grace_ms;
};

struct config {
    unsigned references;
    char *name;             /* lower-case letters, digits, '-' and '_' */
    struct durations tiers; /* shortest first */
    int64_t scan_interval_ms;
    int64_t sprint_memory_bytes;
    int64_t max_delay_ms;
    int64_t dedupe_memory_ms;
    char *listen;
    enum log_level log_level;
    enum log_format log_format;
    struct amqp_config amqp;
    struct postgres_config postgres;
    struct plugin_config plugin;
    struct route_config *routes;
    size_t route_count;
};

#endif
