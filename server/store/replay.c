#include "server/store/replay.h"

#include "server/log/replay.h"

enum { KEYS_PER_SLICE = 1024 };

/* Noted as records, since the catalog must not change under a scan. */
struct closings {
    struct record_writer writer;
    struct buffer run;
};

static void note_closings(void *context, struct entry *entry)
{
    struct closings *const closings = context;
    for (size_t i = 0; entry->loads != NULL && i < entry->loads->n_open; i++) {
        const struct change close = {
            .type = CHANGE_CLOSE, .key = entry_key(entry), .token = entry->loads->open[i].token};
        record_append(&closings->writer, &close, &closings->run);
    }
}

enum status replay_close_loads(struct keyspace *keyspace)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    struct closings closings = {0};
    uint64_t cursor = 0;
    do {
        actor_yield(&actor);
        cursor = catalog_scan(keyspace->catalog, cursor, KEYS_PER_SLICE, note_closings, &closings);
    } while (cursor != 0);

    struct replayer replayer = {actor};
    enum status status = closings.run.failed
                             ? STATUS_NOMEM
                             : replay_run(&replayer, buffer_bytes(&closings.run), replay_recorded);
    status = replay_finish(&replayer, status);
    buffer_fini(&closings.run);
    return status;
}
