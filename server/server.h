/* The server's life: its parts are started in order, and stopped in reverse. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "server/config/settings.h"

/* Serves until SIGTERM or SIGINT. Logs why it could not, and returns the exit status. */
int server_run(struct settings *settings);

#endif
