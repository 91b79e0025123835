#include "server/metrics/survey.h"

/* Estimates wander, and an Xor filter's lies a hair above its rate. */
#define ERROR_RATE_MARGIN 1.1

unsigned survey_concerns(const struct filter_info *about)
{
    const bool errs = about->estimated_error_rate > about->spec.error_rate * ERROR_RATE_MARGIN;
    const bool is_nearly_full = about->is_fixed && about->items * 10 >= about->capacity * 9;
    return (about->has_grown ? CONCERN_OUTGROWN : 0U) |
           (is_nearly_full ? CONCERN_NEARLY_FULL : 0U) | (errs ? CONCERN_ERROR_RATE : 0U);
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
    keyspace_enter(&survey.actor);
    if (survey.actor.readiness != READINESS_LOADING)
        keyspace_scan_all(&survey.actor, visit_entry, &survey);
    keyspace_leave(&survey.actor);
}
