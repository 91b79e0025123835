#ifndef SERVER_UTIL_GLOB_H
#define SERVER_UTIL_GLOB_H

#include <stdbool.h>

#include "lib/bytes.h"

/* Matches as Redis does: * ? [a-z] [^a] and \ to quote. Binary-safe, which fnmatch is not, and
 * takes at most pattern.size * text.size steps. */
bool glob_matches(struct bytes pattern, struct bytes text);

#endif
