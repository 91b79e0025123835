/* Where settings come from. Apply these in order, so that each overrides the last. */
#ifndef SERVER_CONFIG_SOURCES_H
#define SERVER_CONFIG_SOURCES_H

#include "server/config/settings.h"

/* In the syntax of redis.conf. */
MUST_CHECK bool settings_read_file(struct settings *settings, const char *path,
                                   struct error *error);

/* TAMIS_PORT, TAMIS_MISSING_FILTER and so on. Other TAMIS_ variables are not ours to judge. */
MUST_CHECK bool settings_read_environment(struct settings *settings, struct error *error);

/* "--name value..." or "--name=value", any number of times. */
MUST_CHECK bool settings_read_flags(struct settings *settings, char *const *flags, size_t n_flags,
                                    struct error *error);

#endif
