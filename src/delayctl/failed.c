/* failed retry and failed drop. */
#include "core/bundle.h"
#include "delayctl/command.h"
#include "delayctl/progress.h"
#include "runtime/clock.h"
#include "store/admin_move.h"

struct work {
    struct command *command;
    struct progress progress;
    int64_t stranded; /* no route to retry them on */
    int64_t outdated;
};

static bool retry_bundle(struct work *work, const struct admin_row *row, struct error *error)
{
    struct bundle bundle;
    struct error damage;
    const struct admin_route *route = bundle_open(row->message.body, &bundle, &damage)
                                          ? admin_find_route(&work->command->routes, bundle.route)
                                          : NULL;
    if (!route || route->state == ADMIN_ROUTE_RETIRED) {
        work->stranded++;
        return true;
    }
    struct admin_batch members = {0};
    int64_t now_ms = clock_wall_ms();
    int64_t count = 0;
    for (struct message member; bundle_next(&bundle, &member);) {
        member.due_ms = member.due_ms > now_ms ? member.due_ms : now_ms;
        admin_batch_add(&members, route->id, (struct bytes){0}, &member);
    }
    bool retried =
        admin_retry_bundle(&work->command->admin, row->message.id, &members, &count, error);
    admin_batch_clear(&members);
    progress_add(&work->progress, count);
    return retried;
}

static bool retry_page(void *context, struct admin_page *page, struct error *error)
{
    struct work *work = context;
    if (page->selection->route == ADMIN_NO_ROUTE) {
        for (size_t i = 0; i < page->count; i++)
            if (!retry_bundle(work, &page->rows[i], error))
                return false;
        return true;
    }
    int64_t count;
    if (!admin_retry_page(&work->command->admin, page, clock_wall_ms(),
                          work->command->options.texts[OPTION_OUTDATED] != NULL, &count, error))
        return false;
    work->outdated += (int64_t)page->count - count;
    progress_add(&work->progress, count);
    return true;
}

static bool drop_page(void *context, struct admin_page *page, struct error *error)
{
    struct work *work = context;
    int64_t count = 0;
    bool dropped = admin_drop_page(&work->command->admin, page, &count, error);
    progress_add(&work->progress, count);
    return dropped;
}

/* Leaves out what fails from now on, so that a retry that fails again is not chased for ever. */
static bool visit_failures(struct work *work, admin_visitor *visit, struct error *error)
{
    struct command *command = work->command;
    struct admin_selection selection = command_selection(command, command->chosen, ADMIN_FAILED);
    bool visited = admin_clock_us(&command->admin, &selection.failed_before_us, error);
    for (size_t i = 0; visited && i < command->chosen_count; i++) {
        selection.route = command->chosen[i].id;
        selection.body_bytes = selection.route == ADMIN_NO_ROUTE ? BUNDLE_BYTES : 0;
        visited = admin_scan(&command->admin, &selection, visit, work, error);
    }
    progress_clear(&work->progress);
    return visited || error_set(error, "%s (after %s)", error->text,
                                display_many(work->progress.done, "message").text);
}

bool failed_retry(struct command *command, struct error *error)
{
    struct work work = {.command = command, .progress = progress_begin("Retrying", 0)};
    if (!visit_failures(&work, retry_page, error))
        return false;
    if (command->json)
        display_json(json_pack("{sI sI}", "retried", (json_int_t)work.progress.done, "left",
                               (json_int_t)work.stranded + work.outdated));
    else
        printf("Made %s pending again.\n", display_many(work.progress.done, "message").text);
    if (work.outdated)
        return error_set(error,
                         "left %s whose key has been scheduled again or marked done; --outdated "
                         "retries such messages too",
                         display_many(work.outdated, "message").text);
    return work.stranded == 0 ||
           error_set(error, "left %s that no route can take; delayctl failed list says why",
                     display_many(work.stranded, "failure").text);
}

bool failed_drop(struct command *command, struct error *error)
{
    struct work work = {.command = command, .progress = progress_begin("Dropping", 0)};
    bool yes = command->options.texts[OPTION_YES] != NULL;
    int64_t *count = &work.progress.done;
    if (yes ? !visit_failures(&work, drop_page, error)
            : !command_count(command, command_selection(command, command->chosen, ADMIN_FAILED),
                             count, error))
        return false;
    if (command->json)
        display_json(json_pack("{sI sI}", "matching", (json_int_t)*count, "dropped",
                               (json_int_t)(yes ? *count : 0)));
    else if (yes)
        printf("Deleted %s.\n", display_many(*count, "failed message").text);
    else
        printf("Would delete %s for good. Add --yes to do it.\n",
               display_many(*count, "failed message").text);
    return true;
}
