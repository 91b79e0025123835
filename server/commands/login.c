/* AUTH, HELLO and RESET: choosing a connection's user and protocol. */
#include "server/commands/client_commands.h"
#include "server/commands/clients.h"
#include "server/commands/groups.h"
#include "server/config/settings.h"
#include "server/util/numbers.h"

/* Replies if it fails. */
static bool authenticate(const struct call *call, struct bytes name, struct bytes password)
{
    const struct settings *const settings = call->services->settings;
    const struct user *const user = users_find(&settings->users, name);
    const char *const extra = user == &settings->users.all[USER_DEFAULT]  ? settings->requirepass
                              : user == &settings->users.all[USER_READER] ? settings->readonly_pass
                                                                          : "";
    if (user == NULL ||
        (user != settings_open_user(settings) && !user_accepts(user, extra, password))) {
        reply_error(call->reply, "WRONGPASS invalid username-password pair or user is disabled.");
        return false;
    }
    call->session->user = user;
    return true;
}

static void auth(const struct call *call)
{
    if (call->n_args == 2 && settings_open_user(call->services->settings) != NULL)
        reply_error(call->reply, "ERR AUTH <password> called without any password configured for "
                                 "the default user; set requirepass, or leave AUTH out");
    else if (authenticate(call, call->n_args == 3 ? call->args[1] : bytes_of("default"),
                          call->args[call->n_args - 1]))
        reply_ok(call->reply);
}

static void reply_greeting(const struct call *call)
{
    struct reply *const reply = call->reply;
    reply_map(reply, 7);
    reply_text(reply, "server");
    reply_text(reply, "redis");
    reply_text(reply, "version");
    reply_text(reply, CLAIMED_REDIS_VERSION);
    reply_text(reply, "proto");
    reply_count(reply, reply->resp3 ? 3 : 2);
    reply_text(reply, "id");
    reply_count(reply, call->session->id);
    reply_text(reply, "mode");
    reply_text(reply, settings_mode_name(call->services->settings));
    reply_text(reply, "role");
    reply_text(reply, "master");
    reply_text(reply, "modules");
    reply_modules(reply);
}

static void hello(const struct call *call)
{
    uint64_t protocol = call->reply->resp3 ? 3 : 2;
    if (call->n_args > 1 &&
        (!parse_u64(call->args[1], &protocol) || protocol < 2 || protocol > 3)) {
        reply_error(call->reply, "NOPROTO unsupported protocol version");
        return;
    }
    if (protocol == 2 && call->session->tracking.mode != TRACKING_OFF) {
        reply_error(call->reply,
                    "ERR only RESP3 can carry invalidations; send CLIENT TRACKING OFF first");
        return;
    }
    const struct bytes *credentials = NULL;
    const struct bytes *name = NULL;
    for (size_t i = 2; i < call->n_args;) {
        if (bytes_is(call->args[i], "AUTH") && i + 2 < call->n_args) {
            credentials = &call->args[i + 1];
            i += 3;
        } else if (bytes_is(call->args[i], "SETNAME") && i + 1 < call->n_args) {
            name = &call->args[i + 1];
            i += 2;
        } else {
            call_fail_usage(call, "syntax error"); /* Unquoted: it may be a password. */
            return;
        }
    }

    if (credentials != NULL && !authenticate(call, credentials[0], credentials[1]))
        return;
    if (call->session->user == NULL) {
        reply_error(call->reply, "NOAUTH authenticate first, or send HELLO 3 AUTH user password");
    } else if (name == NULL || client_set_name(call, *name)) {
        call->reply->resp3 = protocol == 3;
        reply_greeting(call);
    }
}

static void reset(const struct call *call)
{
    session_end_transaction(call->session);
    call->reply->resp3 = false;
    call->session->tracking.mode = TRACKING_OFF;
    call->session->user = settings_open_user(call->services->settings);
    if (client_set_name(call, bytes_of("")))
        reply_simple(call->reply, "RESET");
}

#define HANDSHAKE (COMMAND_NO_AUTH | COMMAND_NO_DATA)
#define LOGIN (HANDSHAKE | COMMAND_HAS_SECRETS | COMMAND_NOT_IN_FLEET_MULTI)

static const struct command commands[] = {
    {"AUTH", "[username] password", "Logs in.", 2, 3, LOGIN, .handler = auth},
    {"HELLO", "[protover] [AUTH username password] [SETNAME name]",
     "Chooses RESP2 or RESP3, and logs in.", 1, 0, LOGIN, .handler = hello},
    {"RESET", "", "Makes the connection as new.", 1, 1, HANDSHAKE | COMMAND_NOT_QUEUED,
     .handler = reset},
};

const struct command_group login_commands = {"connection", commands, COUNT_OF(commands)};
