/* FILTER.*: commands for a filter of any type. */

#include <inttypes.h>
#include <stdio.h>

#include "server/commands/groups.h"
#include "server/commands/key_writes.h"
#include "server/commands/options.h"
#include "server/loads/registry.h"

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

static void add_overlay(struct fields *fields, struct loads *loads, const struct entry *entry,
                        const struct filter_info *about)
{
    const struct history history = history_read(&loads->histories, entry);
    reply_count(field(fields, "generation"), about->generation);
    reply_text(field(fields, "state"), entry_n_open_loads(entry) > 0 ? "building" : "ready");
    reply_count(field(fields, "pending_adds"), about->pending_adds);
    reply_count(field(fields, "pending_deletes"), about->pending_deletes);
    reply_count(field(fields, "last_build_ms"), history.last_build_ms);
    reply_count(field(fields, "last_build_attempts"), history.last_build_attempts);
    reply_text(field(fields, "last_error"), history.last_error);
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
    if (entry->filter->ops->overlay != NULL)
        add_overlay(&fields, call->services->loads, entry, &about);
    reply_map(reply, fields.count);
    reply_splice(reply, &fields.body);
}

static void info(const struct call *call)
{
    const struct entry *const entry = call_require(call, 0, NULL);
    if (entry != NULL)
        reply_filter_info(call, entry);
}

static void clear(const struct call *call)
{
    const struct change change = {.type = CHANGE_CLEAR, .key = call->args[1]};
    write_key(call, &change, NULL);
}

/* A statistic like the count of checks, so it is no change, and the read-only user may send it. */
static void feedback(const struct call *call)
{
    static const struct option count = {"count", OPTION_NUMBER, .max = UINT32_MAX};
    struct option_value value;
    if (!option_parse_value(call, &count, call->args[2], &value))
        return;
    const struct entry *const entry = call_require(call, 0, NULL);
    if (entry != NULL) {
        entry_stats(entry)->reported_false_positives += value.number;
        reply_ok(call->reply);
    }
}

static const struct command commands[] = {
    {"FILTER.INFO", "key", "Describes a filter of any type in full.", 2, 2, 0, KEYS_FIRST,
     .handler = info},
    {"FILTER.CLEAR", "key", "Empties a filter, and keeps its parameters and expiry.", 2, 2,
     COMMAND_WRITES, KEYS_FIRST, .handler = clear},
    {"FILTER.FEEDBACK", "key count", "Reports false positives that the database confirmed.", 3, 3,
     0, KEYS_FIRST, .handler = feedback},
};

const struct command_group filter_commands = {"filter", commands, COUNT_OF(commands)};
