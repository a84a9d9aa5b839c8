/* When a queue falls behind, the broker stops reading the whole connection that publishes to it.
 * So routes share a connection only when there are too many to have one each. */
#include "stages/publishers.h"

#include "runtime/log.h"
#include "stages/dispatch.h"
#include "stages/route.h"

enum {
    MOST_FOR_ROUTES = 8
};

struct publishers {
    struct engine *engine;
    struct link *links[1 + MOST_FOR_ROUTES]; /* its own comes first */
    size_t count;
    size_t allotted;
    bool was_blocked;
};

static void on_own_up(void *owner)
{
    log_info("publishing to the broker at %s", link_node(publishers_own(owner))->label);
}

static void on_down(void *owner, const struct closure *closure, bool was_up)
{
    struct publishers *publishers = owner;
    publishers->was_blocked = publishers_are_blocked(publishers);
    engine_on_link_down(publishers->engine, closure, was_up);
}

/* While the broker is away altogether, one connection's complaints are enough. */
static void on_route_down(void *owner, const struct closure *closure, bool was_up)
{
    if (was_up || link_is_up(publishers_own(owner)))
        on_down(owner, closure, was_up);
}

static void on_blocked(void *owner, const char *reason)
{
    struct publishers *publishers = owner;
    bool blocked = publishers_are_blocked(publishers);
    if (reason && !publishers->was_blocked)
        log_warning("the broker has blocked publishing because of an alarm: %s", reason);
    else if (!blocked && publishers->was_blocked)
        log_info("the broker has unblocked publishing");
    publishers->was_blocked = blocked;
}

static void on_room(void *owner)
{
    const struct engine *engine = ((struct publishers *)owner)->engine;
    for (size_t i = 0; i < engine->route_count; i++)
        if (engine->routes[i]->dispatch)
            dispatch_on_room(engine->routes[i]->dispatch);
}

static const struct link_handlers own_handlers = {
    .on_up = on_own_up, .on_down = on_down, .on_blocked = on_blocked, .on_room = on_room};
static const struct link_handlers route_handlers = {
    .on_down = on_route_down, .on_blocked = on_blocked, .on_room = on_room};

static void add_link(struct publishers *publishers, const char *purpose,
                     const struct link_handlers *handlers)
{
    struct engine *engine = publishers->engine;
    publishers->links[publishers->count++] =
        link_new(engine->base, engine->config, ANY_NODE, purpose, handlers, publishers);
}

struct publishers *publishers_new(struct engine *engine)
{
    struct publishers *publishers = xcalloc(1, sizeof *publishers);
    publishers->engine = engine;
    add_link(publishers, "own queues", &own_handlers);
    return publishers;
}

void publishers_free(struct publishers *publishers)
{
    for (size_t i = 0; i < publishers->count; i++)
        link_free(publishers->links[i]);
    free(publishers);
}

struct link *publishers_own(const struct publishers *publishers)
{
    return publishers->links[0];
}

struct link *publishers_allot(struct publishers *publishers)
{
    if (publishers->allotted < MOST_FOR_ROUTES)
        add_link(publishers, "delivery", &route_handlers);
    return publishers->links[1 + publishers->allotted++ % MOST_FOR_ROUTES];
}

bool publishers_are_up(const struct publishers *publishers)
{
    for (size_t i = 0; i < publishers->count; i++)
        if (!link_is_up(publishers->links[i]))
            return false;
    return true;
}

bool publishers_are_blocked(const struct publishers *publishers)
{
    for (size_t i = 0; i < publishers->count; i++)
        if (link_is_blocked(publishers->links[i]))
            return true;
    return false;
}

bool publishers_close(struct publishers *publishers)
{
    bool closed = true;
    for (size_t i = 0; i < publishers->count; i++)
        closed &= link_close(publishers->links[i]);
    return closed;
}
