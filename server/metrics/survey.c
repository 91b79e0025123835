#include "server/metrics/survey.h"

enum { FILTERS_PER_SLICE = 64, WINDOW_GENERATIONS = 3 };

/* Estimates wander, and an Xor filter's lies a hair above its rate. */
#define ERROR_RATE_MARGIN 1.1

static bool has_grown(const struct filter_info *about)
{
    /* A window has a layer of the reserved capacity for each of its generations. */
    if (about->spec.kind == KIND_WINDOW)
        return about->layers > WINDOW_GENERATIONS ||
               about->capacity > about->layers * about->spec.capacity;
    return about->layers > 1;
}

static bool is_nearly_full(const struct filter_info *about)
{
    return about->spec.expansion == 0 && about->spec.kind != KIND_XOR &&
           about->spec.kind != KIND_WINDOW && about->items * 10 >= about->capacity * 9;
}

unsigned survey_concerns(const struct filter_info *about)
{
    const bool errs = about->estimated_error_rate > about->spec.error_rate * ERROR_RATE_MARGIN;
    return (has_grown(about) ? CONCERN_OUTGROWN : 0U) |
           (is_nearly_full(about) ? CONCERN_NEARLY_FULL : 0U) | (errs ? CONCERN_ERROR_RATE : 0U);
}

struct survey {
    struct actor actor;
    survey_visitor *visit;
    void *context;
};

static void visit_entry(void *context, struct entry *entry)
{
    const struct survey *const survey = context;
    if (entry->filter == NULL || !entry_is_visible(entry, survey->actor.now_ms))
        return;
    const struct filter_info about = filter_describe(entry->filter);
    survey->visit(survey->context, entry, &about);
}

void survey_filters(struct keyspace *keyspace, survey_visitor *visit, void *context)
{
    struct survey survey = {{.keyspace = keyspace, .may_block = true}, visit, context};
    uint64_t cursor = 0;
    while (keyspace->readiness != READINESS_LOADING && !keyspace->stopping) {
        actor_enter(&survey.actor);
        cursor = catalog_scan(keyspace->catalog, cursor, FILTERS_PER_SLICE, visit_entry, &survey);
        actor_leave(&survey.actor);
        if (cursor == 0)
            break;
    }
}
