/* Turns SIGINT, SIGTERM and SIGHUP into a failure of whatever the program is waiting for, so that
 * it can undo its work by the ordinary path. A second signal ends it at once. */
#ifndef SERVER_CLI_INTERRUPT_H
#define SERVER_CLI_INTERRUPT_H

#include <stdbool.h>
#include <sys/types.h>

#include "server/client/client.h"

/* What a signal interrupts. Clear a field before letting go of what it names. */
struct waits {
    struct client *_Atomic server;
    struct client *_Atomic source;
    _Atomic int input_fd; /* Reads of it then give end of file. -1 for none. */
    _Atomic pid_t child;  /* Is sent SIGTERM. 0 for none. */
};

extern struct waits waits;

void interrupt_watch(void);
bool interrupted(void);

/* If there was a signal, raises it again, which is how a shell knows to stop its script. */
void interrupt_reraise(void);

/* As went_well, but fails without a message once there has been a signal. */
MUST_CHECK bool may_go_on(bool ok, const struct error *error);

#endif
