#include "stages/purges.h"

#include <sys/param.h>

#include "core/filter.h"
#include "runtime/log.h"

struct rule {
    int route;
    int64_t last_id;
    struct filter *filter;
};

struct purges {
    struct engine *engine;
    struct rule *rules;
    size_t count;
    int64_t last_id;
    int64_t last_unswept_id;
};

struct purges *purges_new(struct engine *engine)
{
    struct purges *purges = xmalloc(sizeof *purges);
    *purges = (struct purges){.engine = engine};
    return purges;
}

static void clear(struct purges *purges)
{
    for (size_t i = 0; i < purges->count; i++)
        filter_free(purges->rules[i].filter);
    free(purges->rules);
    purges->rules = NULL;
    purges->count = 0;
    purges->last_id = purges->last_unswept_id = 0;
}

void purges_free(struct purges *purges)
{
    clear(purges);
    free(purges);
}

void purges_load(struct purges *purges, const struct job *job)
{
    clear(purges);
    struct purge_row row;
    for (struct answer answer = control_purges_answer(job); control_next_purge(&answer, &row);) {
        struct error error;
        struct filter *filter = filter_parse(row.filter, &error);
        if (!filter) {
            log_error("a purge rule cannot be read, and is not applied: %s", error.text);
            continue;
        }
        purges->rules = xreallocarray(purges->rules, purges->count + 1, sizeof *purges->rules);
        purges->rules[purges->count++] = (struct rule){row.route, row.last_id, filter};
        purges->last_id = MAX(purges->last_id, row.last_id);
        if (!row.swept)
            purges->last_unswept_id = MAX(purges->last_unswept_id, row.last_id);
    }
}

bool purges_match(const struct purges *purges, const struct route *route,
                  const struct message *message)
{
    if (message->id > purges->last_id)
        return false;
    for (size_t i = 0; i < purges->count; i++) {
        const struct rule *rule = &purges->rules[i];
        if (message->id <= rule->last_id && (!rule->route || rule->route == route->id) &&
            filter_matches(rule->filter, purges->engine->term.tag, message))
            return true;
    }
    return false;
}

bool purges_reach(const struct purges *purges, int64_t id, bool unswept_only)
{
    return id <= (unswept_only ? purges->last_unswept_id : purges->last_id);
}
