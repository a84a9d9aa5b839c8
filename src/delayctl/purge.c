/* purge: a rule that the daemon applies to what it holds and to what returns from the tiers, and a
 * sweep of the store. The rule comes first, so nothing leaves while the sweep is on its way. */
#include <unistd.h>

#include "delayctl/command.h"
#include "delayctl/progress.h"
#include "runtime/clock.h"
#include "store/admin_move.h"

enum {
    POLL_US = 20000,
    DAEMON_PATIENCE_MS = 15000,
    LOCK_PATIENCE_MS = 3000
};

struct tally {
    int64_t matching;
    int64_t purged;
    int64_t tiered;
    int64_t in_plugin;
    int64_t in_outbox;
    int64_t locked;
};

struct sweep {
    struct admin *admin;
    struct progress progress;
    int64_t locked;
};

/* Groups come first, since a complete one moves to the store. */
static const enum admin_place swept_places[] = {ADMIN_GROUP, ADMIN_STORE};

static bool count_all(struct command *command, struct tally *tally, struct error *error)
{
    struct admin_selection selection = {.filter = command->options.filter, .last_id = INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(swept_places); i++) {
        selection.place = swept_places[i];
        if (!command_count(command, selection, &tally->matching, error))
            return false;
    }
    return true;
}

static bool count_unreached(struct command *command, struct tally *tally, struct error *error)
{
    return command_count(command, command_selection(command, command->chosen, ADMIN_PLUGIN),
                         &tally->in_plugin, error) &&
           command_count(command, command_selection(command, command->chosen, ADMIN_OUTBOX),
                         &tally->in_outbox, error) &&
           admin_count_tiered(&command->admin, command->chosen, command->chosen_count,
                              &tally->tiered, error);
}

/* A rule that the daemon saw only much later would catch what arrived meanwhile, so it is taken
 * back. `last_id` is then 0. */
static bool await_bound(struct admin *admin, int64_t rule, int64_t *last_id, struct error *error)
{
    int64_t deadline_ms = clock_monotonic_ms() + DAEMON_PATIENCE_MS;
    bool withdrawn = false;
    while (admin_rule_bound(admin, rule, last_id, error)) {
        if (*last_id || withdrawn)
            return true;
        if (clock_monotonic_ms() > deadline_ms &&
            !admin_withdraw_rule(admin, rule, &withdrawn, error))
            return false;
        usleep(POLL_US);
    }
    return false;
}

static bool sweep_page(void *context, struct admin_page *page, struct error *error)
{
    struct sweep *sweep = context;
    int64_t deadline_ms = clock_monotonic_ms() + LOCK_PATIENCE_MS;
    int64_t locked;
    while (admin_purge_page(sweep->admin, page, &locked, error)) {
        if (locked == 0 || sweep->locked || clock_monotonic_ms() > deadline_ms) {
            sweep->locked += locked;
            progress_add(&sweep->progress, (int64_t)page->count);
            return true;
        }
        usleep(POLL_US);
    }
    return false;
}

static bool sweep_rule(const struct admin_routes *routes, const struct admin_rule *rule,
                       struct sweep *sweep, struct error *error)
{
    struct admin_selection selection = {.filter = rule->filter};
    int64_t locked_before = sweep->locked;
    if (!await_bound(sweep->admin, rule->id, &selection.last_id, error))
        return false;
    for (size_t i = 0; selection.last_id && i < routes->count * COUNT_OF(swept_places); i++) {
        selection.route = routes->items[i / COUNT_OF(swept_places)].id;
        selection.place = swept_places[i % COUNT_OF(swept_places)];
        if ((rule->route == ADMIN_EVERY_ROUTE || rule->route == selection.route) &&
            !admin_scan(sweep->admin, &selection, sweep_page, sweep, error))
            return false;
    }
    return sweep->locked > locked_before || admin_end_sweep(sweep->admin, rule->id, error);
}

/* This also ends the sweeps of earlier purges that were interrupted. */
static bool sweep_all(struct command *command, struct tally *tally, struct error *error)
{
    struct sweep sweep = {.admin = &command->admin, .progress = progress_begin("Purging", 0)};
    struct admin_rule rule = {0};
    bool swept;
    do {
        swept = admin_next_open_rule(sweep.admin, rule.id, &rule, error) &&
                (!rule.id || sweep_rule(&command->routes, &rule, &sweep, error));
        filter_free(rule.filter);
    } while (swept && rule.id);
    progress_clear(&sweep.progress);
    tally->locked = sweep.locked;
    return swept;
}

static bool purge(struct command *command, struct tally *tally, struct error *error)
{
    struct admin *admin = &command->admin;
    /* The daemon moves some itself, so the result is counted where it ends up. */
    struct admin_selection result = {
        .place = ADMIN_FAILED, .filter = command->options.filter, .reason = ADMIN_PURGED_REASON};
    int64_t route = command->options.texts[OPTION_ROUTE] ? command->chosen->id : ADMIN_EVERY_ROUTE;
    int64_t rule;
    int64_t last_id;
    if (!admin_clock_us(admin, &result.failed_since_us, error) ||
        !admin_add_rule(admin, route, command->options.filter, &rule, error) ||
        !await_bound(admin, rule, &last_id, error))
        return false;
    if (!last_id)
        return error_set(error, "the active daemon does not answer, so nothing was purged");
    return sweep_all(command, tally, error) &&
           command_count(command, result, &tally->purged, error);
}

static void print_tally(const struct tally *tally, bool done)
{
    if (done)
        printf("Moved %s to the failed list. To undo: delayctl failed retry --reason purged, with "
               "the same filters.\n",
               display_many(tally->purged, "message").text);
    else
        printf("Would move %s to the failed list. Add --yes to do it.\n",
               display_many(tally->matching, "message").text);
    if (tally->tiered)
        printf("Of %s in the tiers, those that match %s follow when they return.\n",
               display_many(tally->tiered, "message").text, done ? "will" : "would");
    if (tally->in_plugin)
        printf("Out of reach, and still to be delivered: %s in the plugin.\n",
               display_many(tally->in_plugin, "matching message").text);
    if (tally->in_outbox)
        printf("Out of reach until the daemon takes them: %s in the outbox.\n",
               display_many(tally->in_outbox, "matching message").text);
    printf("A purge does not reach what is still in an intake queue, or is being sent.\n");
}

bool purge_run(struct command *command, struct error *error)
{
    struct tally tally = {0};
    bool yes = command->options.texts[OPTION_YES] != NULL;
    if (!(yes ? purge : count_all)(command, &tally, error) ||
        !count_unreached(command, &tally, error))
        return false;
    if (command->json)
        display_json(json_pack("{sI sI sI sI sI}", "matching",
                               (json_int_t)(yes ? tally.purged + tally.locked : tally.matching),
                               "purged", (json_int_t)tally.purged, "in_tiers",
                               (json_int_t)tally.tiered, "in_plugin", (json_int_t)tally.in_plugin,
                               "in_outbox", (json_int_t)tally.in_outbox));
    else
        print_tally(&tally, yes);
    return tally.locked == 0 ||
           error_set(error, "an open transaction holds %s; purge again once it has ended",
                     display_many(tally.locked, "more message").text);
}
