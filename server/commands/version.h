#ifndef SERVER_COMMANDS_VERSION_H
#define SERVER_COMMANDS_VERSION_H

/* Clients gate their features on Redis's version, so HELLO and INFO claim one. */
#define CLAIMED_REDIS_VERSION "7.2.0"

#endif
