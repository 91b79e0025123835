#include "server/commands/tracking.h"

#include "server/commands/clients.h"
#include "server/commands/options.h"

/* Replies if it fails. */
static bool parse_mode(const struct call *call, enum tracking_mode *mode)
{
    enum { OPTIN, OPTOUT, NOLOOP, BCAST, PREFIX, REDIRECT, N_OPTIONS };
    static const struct option options[N_OPTIONS] = {[OPTIN] = {"OPTIN"},
                                                     [OPTOUT] = {"OPTOUT"},
                                                     [NOLOOP] = {"NOLOOP"},
                                                     [BCAST] = {"BCAST"},
                                                     [PREFIX] = {"PREFIX", OPTION_TEXT},
                                                     [REDIRECT] = {"REDIRECT", OPTION_TEXT}};
    struct option_value values[N_OPTIONS] = {{0}};
    if (!options_parse(call, &(struct option_table){options, N_OPTIONS, "ERR syntax error"},
                       &(size_t){3}, values))
        return false;
    *mode = bytes_is(call->args[2], "OFF") ? TRACKING_OFF
            : values[OPTIN].given          ? TRACKING_OPTIN
            : values[OPTOUT].given         ? TRACKING_OPTOUT
                                           : TRACKING_ALL;
    const enum tracking_mode present = call->session->tracking.mode;
    if (*mode == TRACKING_OFF)
        return true;
    if (!bytes_is(call->args[2], "ON"))
        reply_error(call->reply, "ERR syntax error");
    else if (values[BCAST].given || values[PREFIX].given || values[REDIRECT].given)
        reply_error(call->reply, "ERR BCAST, PREFIX and REDIRECT are not supported, since each "
                                 "invalidation follows its read on the same connection");
    else if (values[OPTIN].given && values[OPTOUT].given)
        reply_error(call->reply, "ERR You can't specify both OPTIN mode and OPTOUT mode");
    else if ((*mode == TRACKING_OPTIN && present == TRACKING_OPTOUT) ||
             (*mode == TRACKING_OPTOUT && present == TRACKING_OPTIN))
        reply_error(call->reply, "ERR You can't switch OPTIN/OPTOUT mode before disabling tracking "
                                 "for this client, and then re-enabling it with a different mode.");
    else if (!call->reply->resp3)
        reply_error(call->reply, "ERR only RESP3 can carry invalidations; send HELLO 3 first");
    else
        return true;
    return false;
}

void tracking_command(const struct call *call)
{
    struct tracking *const tracking = &call->session->tracking;
    enum tracking_mode mode = TRACKING_OFF;
    if (!parse_mode(call, &mode))
        return;
    tracking->mode = mode;
    tracking->is_active = true;
    tracking->caching_requests = 0;
    reply_ok(call->reply);
}

void tracking_caching_command(const struct call *call)
{
    struct tracking *const tracking = &call->session->tracking;
    const bool is_yes = bytes_is(call->args[2], "YES");
    if (tracking->mode == TRACKING_OFF) {
        reply_error(call->reply, "ERR CLIENT CACHING can be called only when the client is in "
                                 "tracking mode with OPTIN or OPTOUT mode enabled");
    } else if (!is_yes && !bytes_is(call->args[2], "NO")) {
        reply_error(call->reply, "ERR syntax error");
    } else if (tracking->mode != (is_yes ? TRACKING_OPTIN : TRACKING_OPTOUT)) {
        reply_error(call->reply,
                    "ERR CLIENT CACHING %s is only valid when tracking is enabled in %s mode.",
                    is_yes ? "YES" : "NO", is_yes ? "OPTIN" : "OPTOUT");
    } else {
        /* It covers itself and the next request, or else the rest of the block that it is in. */
        tracking->caching_requests = call->session->transaction.state == TRANSACTION_NONE ? 2 : 1;
        reply_ok(call->reply);
    }
}

bool tracking_concerns_next(const struct session *session)
{
    return session->tracking.mode != TRACKING_OPTIN || session->tracking.caching_requests > 0;
}

static bool is_tracked(const struct tracking *tracking)
{
    return tracking->mode == TRACKING_ALL ||
           tracking->mode == (tracking->caching_requests > 0 ? TRACKING_OPTIN : TRACKING_OPTOUT);
}

/* A block or a script often reads one key many times over, and it is then noted once. */
static void note_key(struct tracking *tracking, struct bytes key)
{
    const struct buffer *const noted = &tracking->keys.buffer;
    if (tracking->n_keys > 0 && !noted->failed && key.size == tracking->last_key_size &&
        bytes_equal(key, (struct bytes){noted->data + noted->size - 2 - key.size, key.size}))
        return;
    reply_bulk(&tracking->keys, key);
    tracking->last_key_size = key.size;
    tracking->n_keys++;
}

void tracking_note(const struct call *call)
{
    const struct command *const command = call->desc->command;
    if (!is_tracked(&call->session->tracking) || (command->flags & COMMAND_WRITES))
        return;
    const struct key_range keys = command_keys(command, call->args, call->n_args);
    for (size_t i = keys.first; i < keys.end; i++) {
        note_key(&call->session->tracking, call->args[i]);
        if (i % KEYS_AT_ONCE == 0)
            keyspace_yield_if_due(call->actor);
    }
}

/* If there is no memory for the keys then the reply fails too, and the connection is dropped. */
void tracking_conclude(struct session *session)
{
    struct tracking *const tracking = &session->tracking;
    if (session->transaction.state != TRANSACTION_NONE)
        return;
    if (tracking->n_keys > 0 && session->reply.resp3) {
        reply_push(&session->reply, 2);
        reply_text(&session->reply, "invalidate");
        reply_array(&session->reply, tracking->n_keys);
        reply_splice(&session->reply, &tracking->keys);
    }
    buffer_fini(&tracking->keys.buffer);
    tracking->n_keys = 0;
    tracking->caching_requests -= tracking->caching_requests > 0;
    tracking->is_active = tracking->mode != TRACKING_OFF;
}
