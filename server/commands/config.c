#include "server/commands/config.h"

#include <ctype.h>

#include "server/commands/clients.h"
#include "server/config/settings.h"
#include "server/util/glob.h"
#include "server/util/log.h"

enum { MAX_PATTERN_SIZE = 128 };

/* Not settings, but tools ask for them. */
static const struct {
    const char *name, *value;
} constants[] = {{"databases", "1"}, {"save", ""}, {"maxmemory-policy", "noeviction"}};

static bool is_asked_for(const struct call *call, const char *name)
{
    for (size_t i = 2; i < call->n_args; i++) {
        char pattern[MAX_PATTERN_SIZE];
        const struct bytes given = call->args[i];
        if (given.size > sizeof pattern)
            continue;
        for (size_t j = 0; j < given.size; j++)
            pattern[j] = (char)tolower((unsigned char)given.data[j]);
        if (glob_matches((struct bytes){pattern, given.size}, bytes_of(name)))
            return true;
    }
    return false;
}

void config_get(const struct call *call)
{
    struct reply pairs = {0};
    struct buffer value = {0};
    size_t n_pairs = 0;
    const struct user *const user = call->session->user;
    for (const struct setting *row = setting_table; row < setting_table + n_settings; row++) {
        if (!row->is_secret && (user->has_all_keys || !row->names_keys) &&
            is_asked_for(call, row->name)) {
            value.size = 0;
            setting_show(row, call->services->settings, &value);
            reply_text(&pairs, row->name);
            reply_bulk(&pairs, buffer_bytes(&value));
            n_pairs++;
        }
    }
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        if (is_asked_for(call, constants[i].name)) {
            reply_text(&pairs, constants[i].name);
            reply_text(&pairs, constants[i].value);
            n_pairs++;
        }
    }
    pairs.buffer.failed |= value.failed;
    buffer_fini(&value);
    reply_map(call->reply, n_pairs);
    reply_splice(call->reply, &pairs);
}

static bool check_pair(const struct call *call, struct bytes name, struct bytes value,
                       struct error *error)
{
    const struct setting *const setting = setting_find(name);
    if (setting == NULL)
        return FAIL(error, "there is no setting named %s", printable(name).text);
    if (!setting->is_live)
        return FAIL(error, "%s can only be set at the start", setting->name);
    if (bytes_is(name, "requirepass") && value.size == 0 && call->services->needs_password &&
        call->services->settings->users.all[USER_DEFAULT].rules == NULL)
        return FAIL(error, "protected-mode needs a password while bound beyond loopback");
    return setting_check(setting, value, error);
}

void config_set(const struct call *call)
{
    if (call->n_args % 2 != 0) {
        call_fail_arity(call);
        return;
    }
    struct error error;
    bool good = true;
    for (size_t i = 2; good && i < call->n_args; i += 2)
        good = check_pair(call, call->args[i], call->args[i + 1], &error);

    keyspace_pause(call->actor);
    for (size_t i = 2; good && i < call->n_args; i += 2)
        good = setting_store(setting_find(call->args[i]), call->services->settings,
                             call->args[i + 1], &error);
    config_take_effect(call->services);
    keyspace_resume(call->actor);
    if (good)
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR CONFIG SET failed: %s", error.text);
}

void config_take_effect(const struct services *services)
{
    const struct settings *const settings = services->settings;
    const uint64_t maxmemory = settings->maxmemory;
    keyspace_budget(services->keyspace)->limit = maxmemory > 0 ? maxmemory : BUDGET_UNLIMITED;
    clients_set_limit(services->clients, settings->maxmemory_clients);
    log_configure((enum log_level)settings->loglevel, (enum log_format)settings->logformat);
}
