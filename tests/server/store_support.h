/* What the tests of the data directory share. Each call fails the test if it cannot do its job. */
#ifndef TESTS_SERVER_STORE_SUPPORT_H
#define TESTS_SERVER_STORE_SUPPORT_H

#include "tests/support/server.h"

/* Launches the server over tests/shims/disk.c, with one or two of that shim's variables. */
void launch_on_faulty_disk(struct test_server *server, const char *const flags[],
                           const char *variable, const char *another);

const char *path_in(const char *dir, const char *name);
void overwrite(const char *path, struct bytes contents);
void flip_bit(const char *path, uint64_t bit);
void copy_directory(const char *from, const char *to); /* Replaces `to`. */
void remove_directory(const char *dir);

/* The files whose names begin with `prefix`: their number, and the bytes in them. */
struct holdings {
    uint64_t n_files;
    uint64_t bytes;
};

struct holdings holdings_of(const char *dir, const char *prefix);

/* A file's size, less the zeros that end it. */
uint64_t written_size(const char *path);

#endif
