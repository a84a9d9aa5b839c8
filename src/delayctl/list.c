/* list, failed list and show: the same search, printed as a table, in full, or as records. */
#include <inttypes.h>

#include "core/record.h"
#include "delayctl/command.h"
#include "delayctl/grid.h"
#include "delayctl/health.h"
#include "runtime/config.h"

enum {
    NAME_WIDTH = 30,
    PREVIEW_WIDTH = 30,
    REASON_WIDTH = 200,
    SHOWN_BODY_WIDTH = 4096,
    BYTES_OF_A_CHARACTER = 4
};

struct listing;

struct style {
    enum admin_place first_place;
    enum admin_place last_place;
    int64_t limit; /* for each route, unless --limit is given */
    int64_t body_width;
    void (*print)(struct listing *listing, enum admin_place place, const struct admin_row *row);
};

struct listing {
    struct command *command;
    struct style style;
    struct grid grid;
    const struct admin_route *route;
    int64_t route_count;
    int64_t count;
    bool route_was_cut;
    bool any_was_cut;
};

static const char *route_name(const struct listing *listing)
{
    return listing->route->name ? listing->route->name : "-";
}

/* A message gets its id when the daemon takes it from the outbox. */
static struct message_name shown_id(const struct listing *listing, const struct message *message)
{
    return message->id || message->first_id ? message_name(listing->command->admin.tag, message)
                                            : (struct message_name){"-"};
}

/* An import needs an identity even for a message that has no id yet. */
static json_t *record_id(const struct listing *listing, const struct message *message)
{
    if (message->id || message->first_id)
        return json_string(shown_id(listing, message).text);
    return json_sprintf("%s-outbox-%" PRIu64, listing->command->admin.tag, message->tag);
}

static void print_record(struct listing *listing, enum admin_place place,
                         const struct admin_row *row)
{
    const struct message *message = &row->message;
    const char *route = listing->route->name;
    const struct route_config *config =
        route ? config_route(listing->command->config, route) : NULL;
    json_t *record = allocated(json_pack(
        "{so ss* so* ss sI sI so* si}", "id", record_id(listing, message), "route", route,
        "exchange", config && config->target ? record_from_text(bytes_of(config->target)) : NULL,
        "place", admin_place_name(place), "due", (json_int_t)message->due_ms, "received",
        (json_int_t)message->received_ms, "key",
        message->key.data ? record_from_text(message->key) : NULL, "attempts", message->attempts));
    if (row->reason) {
        json_object_set_new(record, "reason", health_text(row->reason));
        json_object_set_new(record, "failed_at", json_integer(row->failed_us / 1000));
    }
    json_object_update_new(record, record_from_message(message));
    display_json(record);
}

static void add_pending_row(struct listing *listing, enum admin_place place,
                            const struct admin_row *row)
{
    struct grid *grid = &listing->grid;
    const struct message *message = &row->message;
    grid_add(grid, shown_id(listing, message).text);
    grid_add(grid, route_name(listing));
    grid_add(grid, admin_place_name(place));
    grid_add(grid, display_relative(message->due_ms, listing->command->now_ms).text);
    grid_add(grid, message->attempts ? display_count(message->attempts).text : "");
    grid_add_bytes(grid, message->key, NAME_WIDTH);
    grid_add_bytes(grid, message->routing_key, NAME_WIDTH);
    grid_add_bytes(grid, message->body, PREVIEW_WIDTH);
}

static void add_failed_row(struct listing *listing, enum admin_place place,
                           const struct admin_row *row)
{
    (void)place;
    struct grid *grid = &listing->grid;
    grid_add(grid, shown_id(listing, &row->message).text);
    grid_add(grid, route_name(listing));
    grid_add(grid, display_relative(row->failed_us / 1000, listing->command->now_ms).text);
    grid_add_bytes(grid, row->message.key, NAME_WIDTH);
    grid_add_bytes(grid, row->message.routing_key, NAME_WIDTH);
    grid_add_bytes(grid, bytes_of(row->reason), REASON_WIDTH);
}

static void print_field(const char *label, struct bytes value)
{
    if (!value.data)
        return;
    char *text = display_bytes(value, SHOWN_BODY_WIDTH);
    printf("%-*s%s\n", *text ? 13 : 0, label, text);
    free(text);
}

static void print_moment(const struct listing *listing, const char *label, int64_t time_ms)
{
    printf("%-13s%s (%s)\n", label, display_exact_time(time_ms).text,
           display_relative(time_ms, listing->command->now_ms).text);
}

/* Prints a line for each member of one of a record's objects. */
static void print_members(const json_t *record, const char *key, const char *label)
{
    json_t *object = json_object_get(record, key);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        char *value = allocated(json_dumps(json_object_iter_value(at), JSON_ENCODE_ANY));
        char *line = xasprintf("%s = %s", json_object_iter_key(at), value);
        print_field(label, bytes_of(line));
        free(line);
        free(value);
    }
}

static void print_in_full(struct listing *listing, enum admin_place place,
                          const struct admin_row *row)
{
    const struct message *message = &row->message;
    printf("%s", listing->count ? "\n" : "");
    print_field("id", bytes_of(shown_id(listing, message).text));
    print_field("route", bytes_of(route_name(listing)));
    print_field("place", bytes_of(admin_place_name(place)));
    if (row->reason) {
        print_field("reason", bytes_of(row->reason));
        print_moment(listing, "failed", row->failed_us / 1000);
    }
    print_moment(listing, "received", message->received_ms);
    print_moment(listing, "due", message->due_ms);
    if (message->attempts)
        print_field("attempts", bytes_of(display_count(message->attempts).text));
    if (message->fire_ms != message->due_ms)
        print_moment(listing, "next try", message->fire_ms);
    print_field("key", message->key);
    print_field("routing key", message->routing_key);
    json_t *record = record_from_message(message);
    print_members(record, "properties", "property");
    print_members(record, "headers", "header");
    json_decref(record);
    print_field("size", bytes_of(display_many(row->body_size, "byte").text));
    print_field("body", message->body);
}

static bool print_page(void *context, struct admin_page *page, struct error *error)
{
    struct listing *listing = context;
    for (size_t i = 0; i < page->count; i++) {
        if (listing->route_count == listing->style.limit) {
            page->enough = listing->route_was_cut = listing->any_was_cut = true;
            break;
        }
        listing->style.print(listing, page->selection->place, &page->rows[i]);
        listing->route_count++;
        listing->count++;
    }
    return !ferror(stdout) || error_set(error, "cannot write the output");
}

static bool list_route(struct listing *listing, const struct admin_route *route,
                       struct error *error)
{
    const struct style *style = &listing->style;
    listing->route = route;
    listing->route_count = 0;
    listing->route_was_cut = false;
    for (enum admin_place place = style->first_place;
         place <= style->last_place && !listing->route_was_cut; place++) {
        struct admin_selection selection = command_selection(listing->command, route, place);
        /* One byte more than can be shown tells that there is more. */
        selection.body_bytes = listing->command->json
                                   ? ADMIN_WHOLE_BODY
                                   : style->body_width * BYTES_OF_A_CHARACTER + 1;
        if (!admin_scan(&listing->command->admin, &selection, print_page, listing, error))
            return false;
    }
    return true;
}

/* Notes go to standard error, where they reach a person even while records go to a file. */
static bool print_notes(const struct listing *listing, struct error *error)
{
    struct command *command = listing->command;
    int64_t tiered = 0;
    fflush(stdout);
    if (listing->any_was_cut)
        fprintf(stderr, "There are more than %s on a route: use filters, or --limit.\n",
                display_count(listing->style.limit).text);
    /* The tiers matter to a list of what is pending, and to a search that found nothing. */
    if (listing->style.first_place == ADMIN_FAILED ||
        (listing->style.last_place == ADMIN_FAILED && listing->count))
        return true;
    if (!admin_count_tiered(&command->admin, command->chosen, command->chosen_count, &tiered,
                            error))
        return false;
    if (tiered)
        fprintf(stderr, "%s in the broker's tiers cannot be listed.\n",
                display_many(tiered, "message").text);
    return true;
}

/* One view of the store, so that a message that moves meanwhile is neither missed nor repeated. */
static bool run(struct listing *listing, struct error *error)
{
    struct command *command = listing->command;
    if (command->json) {
        listing->style.print = print_record;
        listing->style.limit = INT64_MAX;
    }
    if (command->options.texts[OPTION_LIMIT])
        listing->style.limit = command->options.numbers[OPTION_LIMIT];
    bool listed = admin_freeze_view(&command->admin, error);
    for (size_t i = 0; listed && i < command->chosen_count; i++)
        listed = list_route(listing, &command->chosen[i], error);
    grid_print(&listing->grid);
    if (listed && listing->count == 0 && !command->json && listing->grid.titles[0])
        printf("No %s message%s.\n",
               listing->style.first_place == ADMIN_FAILED ? "failed" : "pending",
               filter_is_empty(command->options.filter) && !command->options.texts[OPTION_REASON]
                   ? "s"
                   : " matches");
    return listed && print_notes(listing, error);
}

bool list_pending(struct command *command, struct error *error)
{
    struct listing listing = {
        .command = command,
        .style = {ADMIN_PLUGIN, ADMIN_OUTBOX, 20, PREVIEW_WIDTH, add_pending_row},
        .grid.titles = {"ID", "ROUTE", "PLACE", "DUE", "?ATTEMPTS", "?KEY", "?ROUTING KEY",
                        "BODY"}};
    return run(&listing, error);
}

bool list_failed(struct command *command, struct error *error)
{
    struct listing listing = {
        .command = command,
        .style = {ADMIN_FAILED, ADMIN_FAILED, 20, 0, add_failed_row},
        .grid.titles = {"ID", "ROUTE", "FAILED", "?KEY", "?ROUTING KEY", "REASON"}};
    return run(&listing, error);
}

bool list_in_full(struct command *command, struct error *error)
{
    struct filter *filter = command->options.filter;
    struct listing listing = {
        .command = command,
        .style = {ADMIN_PLUGIN, ADMIN_FAILED, 5, SHOWN_BODY_WIDTH, print_in_full}};
    for (char **id = command->arguments; *id; id++)
        if (!filter_add(filter, FILTER_ID, *id, error))
            return command_misused(command);
    if (filter->texts[FILTER_ID].count)
        listing.style.limit = INT64_MAX;
    return run(&listing, error) &&
           (listing.count || error_set(error, "no pending or failed message matches"));
}
