/* Commands about the connection itself. */
#include <openssl/crypto.h>

#include "server/commands/call.h"
#include "server/commands/clients.h"
#include "server/commands/groups.h"
#include "server/commands/services.h"
#include "server/config/settings.h"
#include "server/util/numbers.h"

static void echo(const struct call *call)
{
    keyspace_leave(call->actor); /* The message may be long. */
    reply_bulk(call->reply, call->args[1]);
    keyspace_enter(call->actor);
}

static void ping(const struct call *call)
{
    if (call->actor->readiness == READINESS_STALE)
        call_fail(call, STATUS_STALE);
    else if (call->n_args == 2)
        echo(call);
    else
        reply_simple(call->reply, "PONG");
}

/* The time taken depends on the attempt's length alone. An empty password is one that is not set.
 */
static bool password_matches(const char *password, struct bytes attempt)
{
    const size_t size = strlen(password);
    if (size == 0)
        return false;
    const bool same_size = size == attempt.size;
    const void *const compared = same_size ? password : attempt.data;
    /* The gate is held, so a huge attempt is cut short, at a size that no client may send before
     * AUTH. */
    const size_t n_compared = same_size ? size : min_u64(attempt.size, 64 * KIB);
    return (CRYPTO_memcmp(compared, attempt.data, n_compared) == 0) & same_size;
}

/* Replies if it fails. */
static bool authenticate(const struct call *call, struct bytes user, struct bytes password)
{
    const struct settings *const settings = call->services->settings;
    if (bytes_equal(user, bytes_of("default")) &&
        (settings->requirepass[0] == '\0' || password_matches(settings->requirepass, password))) {
        call->session->user = USER_DEFAULT;
    } else if (bytes_equal(user, bytes_of("reader")) &&
               password_matches(settings->readonly_pass, password)) {
        call->session->user = USER_READER;
    } else {
        reply_error(call->reply, "WRONGPASS invalid username-password pair or user is disabled.");
        return false;
    }
    return true;
}

static void auth(const struct call *call)
{
    if (call->n_args == 2 && call->services->settings->requirepass[0] == '\0')
        reply_error(call->reply, "ERR AUTH <password> called without any password configured for "
                                 "the default user; set requirepass, or leave AUTH out");
    else if (authenticate(call, call->n_args == 3 ? call->args[1] : bytes_of("default"),
                          call->args[call->n_args - 1]))
        reply_ok(call->reply);
}

/* Replies if it fails. CLIENT LIST separates labels with spaces and newlines. */
static bool set_label(const struct call *call, enum label label, struct bytes text)
{
    bool valid = text.size <= MAX_LABEL_SIZE;
    for (size_t i = 0; valid && i < text.size; i++)
        valid = text.data[i] > ' ' && text.data[i] <= '~';
    if (!valid)
        reply_error(call->reply,
                    "ERR Client names cannot contain spaces, newlines or special characters, or "
                    "be longer than %d bytes.",
                    MAX_LABEL_SIZE);
    else if (!session_set_label(call->session, call->services->clients, label, text))
        call_fail(call, STATUS_NOMEM);
    else
        return true;
    return false;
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
    reply_text(reply, "standalone");
    reply_text(reply, "role");
    reply_text(reply, "master");
    reply_text(reply, "modules");
    reply_array(reply, 0);
}

static void hello(const struct call *call)
{
    uint64_t protocol = call->reply->resp3 ? 3 : 2;
    if (call->n_args > 1 &&
        (!parse_u64(call->args[1], &protocol) || protocol < 2 || protocol > 3)) {
        reply_error(call->reply, "NOPROTO unsupported protocol version");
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
    if (call->session->user == USER_NONE) {
        reply_error(call->reply, "NOAUTH authenticate first, or send HELLO 3 AUTH user password");
    } else if (name == NULL || set_label(call, LABEL_NAME, *name)) {
        call->reply->resp3 = protocol == 3;
        reply_greeting(call);
    }
}

static void select_database(const struct call *call)
{
    int64_t index = 0;
    if (!parse_i64(call->args[1], &index))
        reply_error(call->reply, "ERR value is not an integer or out of range");
    else if (index != 0)
        reply_error(call->reply, "ERR DB index is out of range");
    else
        reply_ok(call->reply);
}

static void quit(const struct call *call)
{
    call->session->closing = true;
    reply_ok(call->reply);
}

static void reset(const struct call *call)
{
    session_end_transaction(call->session);
    call->reply->resp3 = false;
    call->session->user =
        call->services->settings->requirepass[0] == '\0' ? USER_DEFAULT : USER_NONE;
    if (set_label(call, LABEL_NAME, bytes_of("")))
        reply_simple(call->reply, "RESET");
}

static void client_id(const struct call *call)
{
    reply_count(call->reply, call->session->id);
}

static void client_set_name(const struct call *call)
{
    if (set_label(call, LABEL_NAME, call->args[2]))
        reply_ok(call->reply);
}

static void client_get_name(const struct call *call)
{
    const char *const name = call->session->labels[LABEL_NAME];
    if (name != NULL)
        reply_text(call->reply, name);
    else
        reply_null(call->reply);
}

static void client_set_info(const struct call *call)
{
    const bool is_name = bytes_is(call->args[2], "LIB-NAME");
    if (!is_name && !bytes_is(call->args[2], "LIB-VER"))
        call_fail_usage(call, "unknown attribute '%.*s'", QUOTED(call->args[2]));
    else if (set_label(call, is_name ? LABEL_LIB_NAME : LABEL_LIB_VERSION, call->args[3]))
        reply_ok(call->reply);
}

static void client_list(const struct call *call)
{
    struct buffer text = {.budget = &call->services->clients->buffers};
    clients_describe(call->services->clients, &text);
    call_conclude_with_text(call, &text);
}

#define HANDSHAKE (COMMAND_NO_AUTH | COMMAND_NO_DATA)
#define LOGIN (HANDSHAKE | COMMAND_HAS_SECRETS | COMMAND_NOT_IN_FLEET_MULTI)

static const struct command commands[] = {
    {"PING", "[message]", "Answers if the server is ready.", 1, 2, .handler = ping},
    {"ECHO", "message", "Repeats a message.", 2, 2, COMMAND_NO_DATA, .handler = echo},
    {"AUTH", "[username] password", "Logs in.", 2, 3, LOGIN, .handler = auth},
    {"HELLO", "[protover] [AUTH username password] [SETNAME name]",
     "Chooses RESP2 or RESP3, and logs in.", 1, 0, LOGIN, .handler = hello},
    {"SELECT", "index", "Accepts database 0, the only one.", 2, 2, COMMAND_NO_DATA,
     .handler = select_database},
    {"QUIT", "", "Closes the connection.", 1, 0, HANDSHAKE | COMMAND_NOT_QUEUED, .handler = quit},
    {"RESET", "", "Makes the connection as new.", 1, 1, HANDSHAKE | COMMAND_NOT_QUEUED,
     .handler = reset},
    {"CLIENT", "", "Commands about connections.", .min_args = 2},
    {"CLIENT ID", "", "Tells this connection's number.", 2, 2, COMMAND_NO_DATA,
     .handler = client_id},
    {"CLIENT SETNAME", "name", "Names this connection.", 3, 3, COMMAND_NO_DATA,
     .handler = client_set_name},
    {"CLIENT GETNAME", "", "Tells this connection's name.", 2, 2, COMMAND_NO_DATA,
     .handler = client_get_name},
    {"CLIENT SETINFO", "(LIB-NAME name | LIB-VER version)",
     "Tells the server of the client library.", 4, 4, COMMAND_NO_DATA, .handler = client_set_info},
    {"CLIENT LIST", "", "Lists the connections.", 2, 2,
     COMMAND_ADMIN | COMMAND_BLOCKS | COMMAND_NO_DATA | COMMAND_OUTSIDE_GATE,
     .handler = client_list},
};

const struct command_group connection_commands = {"connection", commands, COUNT_OF(commands)};
