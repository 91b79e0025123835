/* `tamis load` of an Xor filter: an upload that is opened before the source is touched, so that
 * whatever the source's snapshot misses has been recorded as an XF.ADD that survives the load. */
#include <inttypes.h>
#include <stdio.h>

#include "server/cli/interrupt.h"
#include "server/cli/loader.h"
#include "server/cli/messages.h"
#include "server/cli/replies.h"
#include "server/util/log.h"

static bool await_replies(struct client *client, size_t *n_unanswered, size_t n_left)
{
    struct error error;
    for (; *n_unanswered > n_left; --*n_unanswered) {
        if (!may_go_on(client_expect(client, REDIS_REPLY_INTEGER, NULL, &error), &error))
            return false;
    }
    return true;
}

static bool upload(struct loader *loader)
{
    const struct bytes head[] = {bytes_of("XF.APPEND"), bytes_of(loader->key),
                                 bytes_of(loader->draft)};
    size_t n_unanswered = 0;
    while (batch_fill(&loader->batch, &loader->feed)) {
        if (loader_has_idled(loader) &&
            !(await_replies(loader->client, &n_unanswered, 0) && loader_reconnect(loader)))
            return false;
        if (loader->batch.n_items == 0)
            return await_replies(loader->client, &n_unanswered, 0);
        n_unanswered++;
        if (!loader_send(loader, head, COUNT_OF(head)) ||
            !await_replies(loader->client, &n_unanswered, LOADER_WINDOW))
            return false;
    }
    return false;
}

static bool publish(struct loader *loader, long long *n_stored, struct error *error)
{
    char rate[32], count[24];
    snprintf(rate, sizeof rate, "%.17g", loader->recipe.error_rate);
    snprintf(count, sizeof count, "%" PRIu64, loader->feed.n_items);
    const bool is_empty = loader->feed.n_items == 0;
    struct bytes argv[8] = {bytes_of("XF.LOAD"), bytes_of(loader->key)};
    size_t argc = 2;
    if (loader->recipe.error_rate > 0) {
        argv[argc++] = bytes_of("ERROR");
        argv[argc++] = bytes_of(rate);
    }
    if (!loader->allow_shrink) /* The server judges, since only it counts the distinct items. */
        argv[argc++] = bytes_of("NOSHRINK");
    argv[argc++] = bytes_of(is_empty ? "SINCE" : "UPLOAD");
    argv[argc++] = bytes_of(loader->draft);
    argv[argc++] = bytes_of(is_empty ? "EMPTY" : count);
    client_append(loader->client, argv, argc);

    progress_show_now("Building a filter of", loader->feed.n_items, "item");
    client_set_timeout(loader->client, 0); /* It may wait its turn behind other builds. */
    return client_expect_integer(loader->client, n_stored, error);
}

bool load_snapshot(struct loader *loader)
{
    struct client *const client = loader->client;
    bool exists;
    if (!loader_find(loader, &exists))
        return false;
    struct error error;
    const char *const begin = loader->drop_adds ? "XF.BEGIN %s %s" : "XF.BEGIN %s %s KEEPADDS";
    const bool uploaded = may_go_on(client_call(client, REDIS_REPLY_STATUS, NULL, &error, begin,
                                                loader->key, loader->draft),
                                    &error) &&
                          feed_open(&loader->feed) && upload(loader);
    long long n_stored = 0;
    if (uploaded && publish(loader, &n_stored, &error)) {
        loader_summarize(loader, "stored", (uint64_t)n_stored, "in");
        return true;
    }

    const bool was_refused =
        uploaded && error.status == STATUS_DECLINED && !was_told(client, "UNCERTAIN");
    if (uploaded && !interrupted())
        complain("%s", error.text);
    const struct bytes abort[] = {bytes_of("XF.ABORT"), bytes_of(loader->key),
                                  bytes_of(loader->draft), bytes_of("FAILED"),
                                  bytes_of(last_complaint())};
    const bool aborted = loader_undo(loader, abort, interrupted() ? 3 : COUNT_OF(abort));
    if (aborted || !uploaded || was_refused)
        tell("Nothing was published to %s.", printable(bytes_of(loader->key)).text);
    else
        tell("The server has every item, and may publish them yet: see XF.INFO %s.",
             printable(bytes_of(loader->key)).text);
    return false;
}
