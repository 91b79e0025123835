/* Bare sockets, for ports that do not speak RESP. */
#ifndef TESTS_SUPPORT_DIAL_H
#define TESTS_SUPPORT_DIAL_H

#include <stdint.h>

#include "lib/buffer.h"

/* A blocking connection to a loopback port. Failure fails the test. */
int dial(uint16_t port);

/* All that comes until the peer hangs up, followed by a NUL that `size` does not count. Closes the
 * socket. The caller calls buffer_fini. */
struct buffer read_until_hang_up(int fd);
void await_hang_up(int fd); /* The same, and discards it. */

#endif
