#include "server/commands/filter_info.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/config/postgres_url.h"
#include "server/loads/load.h"

/* A map whose length is known only at its end. */
struct fields {
    struct reply body;
    size_t count;
};

static struct reply *field(struct fields *fields, const char *name)
{
    fields->count++;
    reply_text(&fields->body, name);
    return &fields->body;
}

static void add_common(struct fields *fields, const struct entry *entry,
                       const struct filter_info *about)
{
    char seed[24]; /* As text, for half of all seeds are beyond a RESP integer. */
    snprintf(seed, sizeof seed, "%" PRIu64, about->spec.seed);
    reply_text(field(fields, "type"), filter_family_of(entry->filter)->name);
    reply_count(field(fields, "items"), about->items);
    reply_count(field(fields, "capacity"), about->capacity);
    reply_count(field(fields, "bytes"), about->bytes);
    reply_double(field(fields, "bits_per_item"),
                 about->items > 0 ? 8 * (double)about->bytes / (double)about->items : 0);
    reply_double(field(fields, "error_rate"), about->spec.error_rate);
    reply_double(field(fields, "estimated_error_rate"), about->estimated_error_rate);
    reply_double(field(fields, "fill_ratio"), about->fill_ratio);
    reply_count(field(fields, "layers"), about->layers);
    reply_count(field(fields, "shards"), about->shards);
    reply_text(field(fields, "seed"), seed);
    reply_count(field(fields, "checks"), entry_stats(entry)->checks);
    reply_count(field(fields, "hits"), entry_stats(entry)->hits);
    reply_count(field(fields, "reported_false_positives"),
                entry_stats(entry)->reported_false_positives);
}

static void add_detail(struct fields *fields, const struct detail *detail)
{
    struct reply *const value = field(fields, detail->name);
    if (detail->text != NULL)
        reply_text(value, detail->text);
    else if (detail->is_flag)
        reply_bool(value, detail->number != 0);
    else
        reply_count(value, detail->number);
}

static void add_overlay(struct fields *fields, const struct entry *entry,
                        const struct filter_info *about, const struct history *history)
{
    reply_count(field(fields, "generation"), about->generation);
    reply_text(field(fields, "state"), entry_n_open_loads(entry) > 0 ? "building" : "ready");
    reply_count(field(fields, "pending_adds"), about->pending_adds);
    reply_count(field(fields, "pending_deletes"), about->pending_deletes);
    reply_count(field(fields, "last_build_ms"), history->last_build_ms);
    reply_count(field(fields, "last_build_attempts"), history->last_build_attempts);
}

static void add_source(struct fields *fields, const struct filter_source *source,
                       const struct source_state *state)
{
    const struct declaration *const declaration = source->declaration;
    reply_text(field(fields, "source"), declared_kind_name(source));
    if (declaration->kind == SOURCE_FILE)
        reply_text(field(fields, "path"), declaration->file->path);
    if (declaration->kind == SOURCE_DATABASE) {
        reply_text(field(fields, "url"), postgres_url_redact(declaration->follow.url).text);
        reply_text(field(fields, "table"), declaration->follow.table);
        reply_text(field(fields, "column"), declaration->follow.column);
        reply_integer(field(fields, "lag_ms"),
                      state->lag_ms != UINT64_MAX ? (int64_t)state->lag_ms : -1);
    }
    reply_bool(field(fields, "complete"), state->is_complete);
    reply_count(field(fields, "last_load_time"), state->loaded_ms / 1000);
    reply_count(field(fields, "last_failure_time"), state->failure.time_ms / 1000);
}

void reply_filter_info(const struct call *call, const struct entry *entry)
{
    struct reply *const reply = call->reply;
    const struct filter_info about = filter_describe(entry->filter);
    struct fields fields = {.body.resp3 = reply->resp3};
    add_common(&fields, entry, &about);
    const struct details details = filter_family_of(entry->filter)->details(&about.as);
    for (const struct detail *detail = details.list; detail->name != NULL; detail++)
        add_detail(&fields, detail);

    struct loads *const loads = call->services->loads;
    const bool has_overlay = entry->filter->ops->overlay != NULL;
    const struct history history = history_read(&loads->histories, entry);
    if (has_overlay)
        add_overlay(&fields, entry, &about, &history);
    struct filter_source *const source = declared_find(&loads->declared, entry_key(entry));
    const struct source_state state =
        source != NULL ? declared_state(source, call->actor) : (struct source_state){0};
    const char *const failure = state.failure.error.text;
    if (has_overlay || source != NULL)
        reply_text(field(&fields, "last_error"), failure[0] != '\0' ? failure : history.last_error);
    if (source != NULL)
        add_source(&fields, source, &state);
    reply_map(reply, fields.count);
    reply_splice(reply, &fields.body);
}

bool reply_if_unloaded(const struct call *call)
{
    const struct bytes key = call->args[1];
    const struct entry *entry = NULL;
    if (declared_find(&call->services->loads->declared, key) == NULL ||
        call_find(call, key, 0, &entry) != STATUS_MISSING)
        return false;
    entry = keyspace_find_any(call->actor, key);
    if (entry != NULL && entry->is_placeholder) {
        reply_filter_info(call, entry);
        return true;
    }
    const struct filter_spec spec = load_placeholder_spec(call->actor);
    struct entry *const empty = entry_create(NULL, key);
    if (empty != NULL && filter_create(&spec, NULL, &empty->filter) == STATUS_OK)
        reply_filter_info(call, empty);
    else
        call_fail(call, STATUS_NOMEM);
    entry_destroy(NULL, empty);
    return true;
}
