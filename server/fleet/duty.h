/* Work that one node at a time does for the whole fleet, such as following a table, and the news of
 * how far it has got.
 *
 * Every node polls the engine. The first to find the duty free holds it for as long as it goes on
 * polling. With each poll the holder posts the age of its work: "all that was true this long ago is
 * in the log". A node that finds a new post knows that it was made after its own previous poll, and
 * counts the age back from there. So no two machines' clocks are compared. */
#ifndef SERVER_FLEET_DUTY_H
#define SERVER_FLEET_DUTY_H

#include "server/fleet/fleet.h"

struct duty;

/* How far the work has got. */
struct duty_news {
    uint64_t as_of_ms; /* On this node's steady clock, or 0 if the holder vouches for nothing. */
    uint64_t detail;   /* Passed on as it is. */
};

struct duty_state {
    /* 0 unless this node holds the duty. When it changes, the log may have lost some of the
     * holder's work, which must then start over. */
    uint64_t tenure;
    struct duty_news news; /* The latest whose changes this node has applied. */
};

/* A node believes only a holder that gave the same `definition` of the work. NULL on failure. */
struct duty *duty_create(struct fleet *fleet, struct bytes name, uint64_t definition);
void duty_destroy(struct duty *duty); /* Accepts NULL. */

enum { DUTY_MAX_POLL_MS = 500 };

/* Takes or keeps the duty if `wants_it`, and otherwise gives it up. A holder posts `own`, whose
 * changes must have been acknowledged. It blocks, and one thread at a time may call it. */
struct duty_state duty_poll(struct duty *duty, bool wants_it, struct duty_news own);

#endif
