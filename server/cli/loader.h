/* One run of `tamis load`: what its two methods share. Every failure but an interrupt has been
 * complained of. */
#ifndef SERVER_CLI_LOADER_H
#define SERVER_CLI_LOADER_H

#include "server/cli/batch.h"
#include "server/cli/recipe.h"

struct loader {
    const char *key;
    struct recipe recipe;
    bool allow_shrink, drop_adds;
    struct url url;
    struct client *client;
    struct feed feed;
    struct batch batch;
    char draft[48]; /* A name of this run's own, for its upload or its unfinished filter. */
    uint64_t last_sent_ms;
};

/* Each opens the feed, and ends with the closing line or with what became of the key. */
MUST_CHECK bool load_snapshot(struct loader *loader); /* Replaces an Xor filter's set. */
MUST_CHECK bool load_adds(struct loader *loader);     /* Adds to a Bloom or Cuckoo filter. */

/* Commands that may be unanswered, so that the server works while the next are being read. */
enum { LOADER_WINDOW = 8 };

/* Sends the batch as the last arguments of a command. */
MUST_CHECK bool loader_send(struct loader *loader, const struct bytes *head, size_t n_head);

/* Whether the source has been silent for so long that the server may have hung up. */
bool loader_has_idled(const struct loader *loader);
MUST_CHECK bool loader_reconnect(struct loader *loader); /* No reply may be outstanding. */

/* Whether the key holds a filter. One of another type than the recipe's is a failure, as is one
 * that cannot be given the recipe's error rate or capacity. */
MUST_CHECK bool loader_find(struct loader *loader, bool *exists);

/* Sends a command that takes back this run's work, on a new connection, since the old one may be
 * broken or busy. Returns whether the server answered 1. */
bool loader_undo(const struct loader *loader, const struct bytes *argv, size_t argc);

/* The closing line: `Read ..., stored 7 items in "key" (xor, 1.2 kB).` */
void loader_summarize(const struct loader *loader, const char *verb, uint64_t n_items,
                      const char *preposition);

#endif
