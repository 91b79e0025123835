#ifndef SERVER_COMMANDS_SYNTAX_H
#define SERVER_COMMANDS_SYNTAX_H

#include "proto/reply.h"

/* Writes a command's syntax (see struct command) as the tree of arguments in COMMAND DOCS, from
 * which redis-cli makes its hints. */
void syntax_reply(struct reply *reply, const char *syntax);

#endif
