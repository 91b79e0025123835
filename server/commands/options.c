#include "server/commands/options.h"

#include <inttypes.h>

#include "server/util/numbers.h"

static bool refuse_value(const struct call *call, const struct option *option, const char *message)
{
    if (message != NULL)
        reply_error(call->reply, "%s", message);
    else if (option->type == OPTION_RATE)
        call_fail_usage(call, "%s must be between 0 and 1", option->name);
    else
        call_fail_usage(call, "%s must be a whole number from %" PRIu64 " to %" PRIu64,
                        option->name, option->min, option->max);
    return false;
}

bool option_parse_value(const struct call *call, const struct option *option, struct bytes text,
                        struct option_value *value)
{
    *value = (struct option_value){.given = true, .text = text};
    bool in_range = true;
    if (option->type == OPTION_RATE) {
        if (!parse_double(text, &value->rate))
            return refuse_value(call, option, option->malformed);
        in_range = value->rate > 0 && value->rate < 1;
    } else if (option->type == OPTION_NUMBER) {
        const bool is_unsigned = parse_u64(text, &value->number);
        if (!is_unsigned && !parse_i64(text, &(int64_t){0}))
            return refuse_value(call, option, option->malformed);
        in_range = is_unsigned && value->number >= option->min && value->number <= option->max;
    }
    return in_range || refuse_value(call, option, option->out_of_range);
}

static const struct option *find_option(const struct call *call, const struct option_table *table,
                                        struct bytes word)
{
    for (size_t i = 0; i < table->n_options; i++) {
        if (table->options[i].name != NULL && bytes_is(word, table->options[i].name))
            return &table->options[i];
    }
    if (table->unknown != NULL)
        reply_error(call->reply, "%s", table->unknown);
    else
        call_fail_usage(call, "unknown option '%.*s'", QUOTED(word));
    return NULL;
}

bool options_parse(const struct call *call, const struct option_table *table, size_t *position,
                   struct option_value *values)
{
    while (*position < call->n_args) {
        const struct option *const option = find_option(call, table, call->args[(*position)++]);
        if (option == NULL)
            return false;
        struct option_value *const value = &values[option - table->options];
        value->given = true;
        if (option->type == OPTION_LAST)
            break;
        if (option->type == OPTION_FLAG)
            continue;

        if (*position == call->n_args) {
            if (option->no_value != NULL)
                reply_error(call->reply, "%s", option->no_value);
            else
                call_fail_usage(call, "%s needs a value", option->name);
            return false;
        }
        if (!option_parse_value(call, option, call->args[(*position)++], value))
            return false;
    }
    return true;
}
