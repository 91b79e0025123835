/* What is in a file given to preload. Each call fails with an error that names the file. */
#ifndef SERVER_SOURCES_CONTENTS_H
#define SERVER_SOURCES_CONTENTS_H

#include "server/keyspace/keyspace.h"
#include "server/loads/input_file.h"

struct contents {
    bool is_filter; /* A filter file, and not a list. */
    uint64_t checksum;
};

/* A filter file carries its own checksums, so only a list has to be read through for this. */
MUST_CHECK bool contents_identify(const struct input_file *file, const _Atomic bool *cancel,
                                  struct contents *contents, struct error *error);

MUST_CHECK bool contents_read_filter(const struct input_file *file, struct keyspace *keyspace,
                                     struct filter **out, struct error *error);

#endif
