/* A raw connection, for what hiredis cannot judge: RESP3, exact framing, and bad manners. */
#ifndef TESTS_SUPPORT_WIRE_H
#define TESTS_SUPPORT_WIRE_H

#include <stdio.h>

#include "tests/support/server.h"

struct wire {
    int fd;
    FILE *replies;
    struct buffer shown;
};

struct wire wire_open(const struct test_server *server);
void wire_close(struct wire *wire);

/* Returns false if the server hung up first. */
bool wire_send(struct wire *wire, struct bytes data);

/* The next reply, shown as `ask` shows one, with true, false, {key: value} and >[push] besides, and
 * bulk strings escaped; or "closed". Framing that is not strictly right fails the test. */
const char *wire_read(struct wire *wire);

/* Sends the text and a line end, and reads a reply. */
const char *wire_ask(struct wire *wire, const char *text);

/* Sends lines of commands in one write, and shows all that comes back, separated by "; ". They must
 * leave the connection logged in and outside a block, or close it. */
const char *wire_pipeline(struct wire *wire, const char *lines);

#define EXPECT_WIRE(reply, pattern)                                                                \
    do {                                                                                           \
        const char *const reply_ = (reply);                                                        \
        cr_assert(text_matches(reply_, pattern), "wanted %s, got %.500s", pattern, reply_);        \
    } while (0)

#endif
