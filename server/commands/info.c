#include "server/commands/groups.h"

#include <inttypes.h>

#include "server/commands/call.h"
#include "server/commands/server_report.h"
#include "server/commands/stats.h"

struct info {
    struct report report;
    const struct call *call;
    struct buffer text;
    bool wanted; /* The present section. */
};

static bool is_asked_for(const struct call *call, const char *word)
{
    for (size_t i = 1; i < call->n_args; i++) {
        if (bytes_is(call->args[i], word))
            return true;
    }
    return false;
}

static bool begin_section(struct info *info, const char *title, bool by_default)
{
    const struct call *const call = info->call;
    info->wanted = is_asked_for(call, title) || is_asked_for(call, "all") ||
                   is_asked_for(call, "everything") ||
                   (by_default && (call->n_args == 1 || is_asked_for(call, "default")));
    if (info->wanted)
        buffer_printf(&info->text, "%s# %s\r\n", info->text.size > 0 ? "\r\n" : "", title);
    return info->wanted;
}

static void write_section(struct report *report, const char *title)
{
    begin_section(CONTAINER_OF(report, struct info, report), title, true);
}

static void write_figure(struct report *report, enum figure_kind kind, const char *name,
                         const char *help, double value)
{
    (void)kind, (void)help;
    struct info *const info = CONTAINER_OF(report, struct info, report);
    if (info->wanted)
        buffer_printf(&info->text, value < 1e15 ? "%s:%.15g\r\n" : "%s:%.0f\r\n", name, value);
}

static void write_text(struct report *report, const char *name, const char *value)
{
    struct info *const info = CONTAINER_OF(report, struct info, report);
    if (info->wanted)
        buffer_printf(&info->text, "%s:%s\r\n", name, value);
}

static void write_command_stats(const struct services *services, struct buffer *text)
{
    struct stats_shard total;
    stats_sum(services->stats, &total);
    for (size_t i = 0; i < services->commands->n_descs; i++) {
        const struct command_count count = total.commands[i];
        if (count.calls > 0 || count.rejected > 0 || count.failed > 0)
            buffer_printf(text,
                          "cmdstat_%s:calls=%" PRIu64 ",usec=%" PRIu64
                          ",usec_per_call=%.2f,rejected_calls=%" PRIu64 ",failed_calls=%" PRIu64
                          "\r\n",
                          services->commands->descs[i].name, count.calls, count.ns / 1000,
                          (double)count.ns / 1000 / (double)max_u64(count.calls, 1), count.rejected,
                          count.failed);
    }
}

static void write_error_stats(const struct error_stats *errors, struct buffer *text)
{
    for (size_t i = 0; i < errors->n_codes; i++) {
        const uint64_t count = errors->codes[i].count;
        if (count > 0)
            buffer_printf(text, "errorstat_%s:count=%" PRIu64 "\r\n", errors->codes[i].code, count);
    }
}

void info_command(const struct call *call)
{
    struct info info = {.report = {write_section, write_figure, write_text}, .call = call};
    server_report(call->services, &info.report);
    if (begin_section(&info, "Commandstats", false))
        write_command_stats(call->services, &info.text);
    if (begin_section(&info, "Errorstats", true))
        write_error_stats(&call->services->stats->errors, &info.text);

    const uint64_t n_keys = keyspace_n_keys(call->actor);
    if (begin_section(&info, "Keyspace", true) && n_keys > 0)
        buffer_printf(&info.text, "db0:keys=%" PRIu64 ",expires=%" PRIu64 ",avg_ttl=0\r\n", n_keys,
                      keyspace_n_expiring(call->actor));
    call_conclude_with_text(call, &info.text);
}
