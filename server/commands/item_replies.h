/* What a command on items does, and how it words its replies. */
#ifndef SERVER_COMMANDS_ITEM_REPLIES_H
#define SERVER_COMMANDS_ITEM_REPLIES_H

#include "server/commands/deferred.h"

enum item_replies {
    REPLY_ONE,           /* A yes or no. */
    REPLY_ARRAY,         /* An array of them. */
    REPLY_ARRAY_OR_FULL, /* The same, with -1 (in RESP3, no) for an item that did not fit. */
    REPLY_INTEGERS,      /* An array of 1, 0 and -1 in either protocol. */
};

struct item_command {
    enum filter_family family;
    enum filter_op op; /* 0 for a check. */
    enum item_replies replies;
    bool creates;        /* A missing filter, if auto-create allows. */
    const char *missing; /* The error for a missing filter, if not NOFILTER. */
};

struct item_task {
    const struct call *call;
    const struct item_command *command;
    const struct creation *creation; /* NULL if a missing filter stays missing. */
    const char *missing;
    const struct option_value *options; /* An INSERT's, or NULL. */
};

void item_reply_failure(const struct item_task *task, enum status status);
void item_reply_outcomes(const struct item_task *task, const uint8_t *outcomes, size_t n_outcomes);

/* Answers the next items of a request that is written or checked in several steps. */
void item_reply_step(const struct item_task *task, enum status status, const uint8_t *outcomes,
                     size_t n_items);

/* The `reply` of a deferred write, whose `rule` is its struct item_command. */
void item_reply_deferred(const struct call *call, const struct conclusion *conclusion,
                         const struct write *writes, size_t n_writes);

#endif
