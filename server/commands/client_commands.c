#include "server/commands/client_commands.h"

#include "server/commands/clients.h"
#include "server/commands/groups.h"
#include "server/commands/options.h"
#include "server/commands/tracking.h"
#include "server/config/settings.h"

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

bool client_set_name(const struct call *call, struct bytes name)
{
    return set_label(call, LABEL_NAME, name);
}

static void tell_id(const struct call *call)
{
    reply_count(call->reply, call->session->id);
}

static void set_name(const struct call *call)
{
    if (client_set_name(call, call->args[2]))
        reply_ok(call->reply);
}

static void get_name(const struct call *call)
{
    const char *const name = call->session->labels[LABEL_NAME];
    if (name != NULL)
        reply_text(call->reply, name);
    else
        reply_null(call->reply);
}

static void set_info(const struct call *call)
{
    const bool is_name = bytes_is(call->args[2], "LIB-NAME");
    if (!is_name && !bytes_is(call->args[2], "LIB-VER"))
        call_fail_usage(call, "unknown attribute '%.*s'", QUOTED(call->args[2]));
    else if (set_label(call, is_name ? LABEL_LIB_NAME : LABEL_LIB_VERSION, call->args[3]))
        reply_ok(call->reply);
}

static void list(const struct call *call)
{
    struct buffer text = {.budget = &call->services->clients->buffers};
    clients_describe(call->services->clients, &text);
    call_conclude_with_text(call, &text);
}

static void info(const struct call *call)
{
    struct buffer text = {.budget = &call->services->clients->buffers};
    session_describe_fully(call->session, &text);
    call_conclude_with_text(call, &text);
}

/* Replies if it fails. */
static bool parse_kill(const struct call *call, struct session_filter *filter)
{
    enum { ID, ADDR, LADDR, USER, TYPE, SKIPME, MAXAGE, N_OPTIONS };
    static const char bad_id[] = "ERR client-id should be greater than 0";
    static const struct option options[N_OPTIONS] = {
        [ID] = {"ID", OPTION_NUMBER, 1, INT64_MAX, .malformed = bad_id, .out_of_range = bad_id},
        [ADDR] = {"ADDR", OPTION_TEXT},
        [LADDR] = {"LADDR", OPTION_TEXT},
        [USER] = {"USER", OPTION_TEXT},
        [TYPE] = {"TYPE", OPTION_TEXT},
        [SKIPME] = {"SKIPME", OPTION_TEXT},
        [MAXAGE] = {"MAXAGE", OPTION_NUMBER, 1, INT64_MAX},
    };
    struct option_value values[N_OPTIONS] = {{0}};
    if (!options_parse(call, &(struct option_table){options, N_OPTIONS, "ERR syntax error"},
                       &(size_t){2}, values))
        return false;
    const bool kills_self = bytes_is(values[SKIPME].text, "NO");
    const struct bytes type = values[TYPE].given ? values[TYPE].text : bytes_of("NORMAL");
    *filter = (struct session_filter){
        .id = values[ID].number,
        .address = values[ADDR].text,
        .local_address = values[LADDR].text,
        .user = users_find(&call->services->settings->users, values[USER].text),
        .min_age_s = values[MAXAGE].number,
        .spared = kills_self ? NULL : call->session,
        .matches_none = !bytes_is(type, "NORMAL")};
    if (values[USER].given && filter->user == NULL)
        reply_error(call->reply, "ERR No such user '%.*s'", QUOTED(values[USER].text));
    else if (filter->matches_none && !bytes_is(type, "MASTER") && !bytes_is(type, "REPLICA") &&
             !bytes_is(type, "SLAVE") && !bytes_is(type, "PUBSUB"))
        reply_error(call->reply, "ERR Unknown client type '%.*s'", QUOTED(type));
    else if (values[SKIPME].given && !kills_self && !bytes_is(values[SKIPME].text, "YES"))
        reply_error(call->reply, "ERR syntax error");
    else
        return true;
    return false;
}

static void kill_clients(const struct call *call)
{
    const bool is_by_address = call->n_args == 3;
    struct session_filter filter = {.address = call->args[2]};
    if (!is_by_address && !parse_kill(call, &filter))
        return;
    const uint64_t n_killed = clients_kill(call->services->clients, &filter, call->session);
    if (!is_by_address)
        reply_count(call->reply, n_killed);
    else if (n_killed > 0)
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR No such client");
}

#define VISITS_ALL (COMMAND_ADMIN | COMMAND_BLOCKS | COMMAND_NO_DATA | COMMAND_OUTSIDE_GATE)

static const struct command commands[] = {
    {"CLIENT", "", "Commands about connections.", .min_args = 2},
    {"CLIENT ID", "", "Tells this connection's number.", 2, 2, COMMAND_NO_DATA, .handler = tell_id},
    {"CLIENT SETNAME", "name", "Names this connection.", 3, 3, COMMAND_NO_DATA,
     .handler = set_name},
    {"CLIENT GETNAME", "", "Tells this connection's name.", 2, 2, COMMAND_NO_DATA,
     .handler = get_name},
    {"CLIENT SETINFO", "(LIB-NAME name | LIB-VER version)",
     "Tells the server of the client library.", 4, 4, COMMAND_NO_DATA, .handler = set_info},
    {"CLIENT INFO", "", "Describes this connection.", 2, 2, COMMAND_NO_DATA, .handler = info},
    {"CLIENT LIST", "", "Lists the connections.", 2, 2, VISITS_ALL, .handler = list},
    {"CLIENT KILL",
     "[address] [ID id] [ADDR address] [LADDR address] [USER username] [TYPE type] "
     "[MAXAGE seconds] [SKIPME (YES | NO)]",
     "Closes connections.", 3, 16, VISITS_ALL, .handler = kill_clients},
    {"CLIENT TRACKING", "(ON | OFF) [OPTIN | OPTOUT] [NOLOOP]",
     "Invalidates the keys of each read straight after its reply.", 3, 32, COMMAND_NO_DATA,
     .handler = tracking_command},
    {"CLIENT CACHING", "(YES | NO)", "Tells whether the next command is to be tracked.", 3, 3,
     COMMAND_NO_DATA, .handler = tracking_caching_command},
};

const struct command_group client_commands = {"connection", commands, COUNT_OF(commands)};
