/* A hosts file: on each line an address and its names, and perhaps a comment. */
#ifndef SERVER_LISTS_HOSTS_H
#define SERVER_LISTS_HOSTS_H

#include "lib/bytes.h"

bool list_is_hosts_line(struct bytes line);

#endif
