#include "server/config/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "server/config/declarations.h"
#include "server/config/machine.h"
#include "server/util/log.h"
#include "server/util/numbers.h"

enum { MAX_TEXT_SIZE = 16384 };

union value {
    uint64_t number;
    double rate;
};

static bool is_text(const struct setting *setting)
{
    return setting->type >= SETTING_TEXT;
}

static void *field_of(const struct setting *setting, struct settings *settings)
{
    return (char *)settings + setting->offset;
}

const struct setting *setting_find(struct bytes name)
{
    for (size_t i = 0; i < n_settings; i++) {
        if (bytes_is(name, setting_table[i].name))
            return &setting_table[i];
    }
    return NULL;
}

static bool parse_choice(const struct setting *setting, struct bytes text, uint64_t *index,
                         struct error *error)
{
    for (*index = 0; setting->choices[*index] != NULL; ++*index) {
        if (bytes_is(text, setting->choices[*index]))
            return true;
    }
    error_set(error, STATUS_DECLINED, "one of %s", setting->choices[0]);
    for (size_t i = 1; setting->choices[i] != NULL; i++)
        error_set(error, STATUS_DECLINED, "%s, %s", error->text, setting->choices[i]);
    return false;
}

static bool check_preloads(struct bytes text, struct error *error)
{
    struct preloads preloads;
    const bool parsed = preloads_parse(text, &preloads, error);
    preloads_fini(&preloads);
    return parsed || FAIL(error, "preload %s", error->text);
}

static bool check_filters(struct bytes text, struct error *error)
{
    struct declarations declarations;
    const bool parsed = declarations_parse(text, &declarations, error);
    declarations_fini(&declarations);
    return parsed;
}

/* An IPv6 address has at least two colons, so a single one comes before a port. */
static bool is_host(struct bytes text)
{
    size_t n_colons = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!isalnum((unsigned char)text.data[i]) && strchr(".-_:", text.data[i]) == NULL)
            return false;
        n_colons += text.data[i] == ':';
    }
    return n_colons != 1 && text.size <= MAX_HOST_SIZE;
}

static bool store_users(struct settings *settings, struct bytes text, struct error *error)
{
    users_fini(&settings->users);
    return users_parse(text, &settings->users, error);
}

/* On failure the error names what was wanted. */
static bool parse_value(const struct setting *setting, struct bytes text, union value *value,
                        struct error *wanted)
{
    if (text.size > MAX_TEXT_SIZE || (text.size > 0 && memchr(text.data, '\0', text.size) != NULL))
        return FAIL(wanted, "at most %d bytes, with no NUL", MAX_TEXT_SIZE);
    switch (setting->type) {
    case SETTING_INTEGER:
        return (parse_u64(text, &value->number) && value->number >= setting->min &&
                value->number <= setting->max) ||
               FAIL(wanted, "a whole number from %" PRIu64 " to %" PRIu64, setting->min,
                    setting->max);
    case SETTING_SIZE:
        return (parse_size(text, &value->number) && value->number >= setting->min &&
                value->number <= setting->max) ||
               FAIL(wanted, "a size such as 512mb, from %" PRIu64 " to %" PRIu64 " bytes",
                    setting->min, setting->max);
    case SETTING_RATE:
        return (parse_double(text, &value->rate) && value->rate > 0 && value->rate < 1) ||
               FAIL(wanted, "a rate between 0 and 1");
    case SETTING_CHOICE:
        return parse_choice(setting, text, &value->number, wanted);
    case SETTING_SEED:
        return text.size == 0 || parse_u64(text, &value->number) ||
               FAIL(wanted, "a whole number below 2^64");
    case SETTING_HOST:
        return is_host(text) || FAIL(wanted, "an IP address or a host name, without a port");
    case SETTING_USERS:
    case SETTING_PRELOADS:
    case SETTING_FILTERS:
    case SETTING_TEXT:
    case SETTING_WORDS:
        break;
    }
    return true;
}

static bool parse(const struct setting *setting, struct bytes text, union value *value,
                  struct error *error)
{
    const bool is_filters = setting->type == SETTING_FILTERS;
    if (!parse_value(setting, text, value, error))
        return FAIL(error, "%s must be %s, not %s", setting->name, error->text,
                    setting->is_secret || is_filters ? "the value given" : printable(text).text);
    if (is_filters)
        return check_filters(text, error);
    return setting->type != SETTING_PRELOADS || check_preloads(text, error);
}

bool setting_check(const struct setting *setting, struct bytes value, struct error *error)
{
    return parse(setting, value, &(union value){0}, error);
}

bool setting_store(const struct setting *setting, struct settings *settings, struct bytes value,
                   struct error *error)
{
    union value parsed = {0};
    if (!parse(setting, value, &parsed, error) ||
        (setting->type == SETTING_USERS && !store_users(settings, value, error)))
        return false;
    void *const field = field_of(setting, settings);
    if (setting->type == SETTING_RATE) {
        *(_Atomic double *)field = parsed.rate;
    } else if (!is_text(setting)) {
        *(_Atomic uint64_t *)field = parsed.number;
    } else {
        char *const copy = strndup(value.size > 0 ? value.data : "", value.size);
        if (copy == NULL)
            return FAIL(error, "not enough memory for %s", setting->name);
        free(*(char **)field);
        *(char **)field = copy;
    }
    return true;
}

void setting_format(const struct setting *setting, const struct settings *settings,
                    struct buffer *out)
{
    const void *const field = (const char *)settings + setting->offset;
    if (is_text(setting))
        buffer_printf(out, "%s", *(char *const *)field);
    else if (setting->type == SETTING_RATE)
        buffer_printf(out, "%.15g", *(const _Atomic double *)field);
    else if (setting->type == SETTING_CHOICE)
        buffer_printf(out, "%s", setting->choices[*(const _Atomic uint64_t *)field]);
    else
        buffer_printf(out, "%" PRIu64, *(const _Atomic uint64_t *)field);
}

void setting_show(const struct setting *setting, const struct settings *settings,
                  struct buffer *out)
{
    if (setting->type == SETTING_FILTERS)
        declarations_show(bytes_of(settings->filter), out);
    else
        setting_format(setting, settings, out);
}

bool settings_declarations(const struct settings *settings, struct declarations *declarations,
                           struct error *error)
{
    return declarations_read(settings->filter, settings->preload, settings->fleet_url[0] != '\0',
                             declarations, error);
}

bool settings_init(struct settings *settings, struct error *error)
{
    const struct machine machine = machine_measure();
    *settings = (struct settings){.threads = min_u64(machine.n_cores, 256),
                                  .maxmemory = machine.memory_bytes / 10 * 8,
                                  .maxmemory_clients = machine.memory_bytes / 10};
    for (const struct setting *row = setting_table; row < setting_table + n_settings; row++) {
        if (row->initial != NULL && !setting_store(row, settings, bytes_of(row->initial), error))
            return false;
    }
    return true;
}

void settings_fini(struct settings *settings)
{
    users_fini(&settings->users);
    for (size_t i = 0; i < n_settings; i++) {
        if (is_text(&setting_table[i]))
            free(*(char **)field_of(&setting_table[i], settings));
    }
}
