#include "server/store/replay.h"

#include "server/log/replay.h"

enum { KEYS_PER_SLICE = 1024 };

struct journal_replay {
    struct replayer replayer;
    struct run_visitor visitor;
    struct attachment_codec *codec;
};

static enum status fetch(struct replayer *replayer, struct change *change)
{
    return attachment_codec_open(CONTAINER_OF(replayer, struct journal_replay, replayer)->codec,
                                 change);
}

/* The file is read outside the gate, since the disk may be slow. */
static void leave_gate(struct run_visitor *visitor)
{
    actor_leave(&CONTAINER_OF(visitor, struct journal_replay, visitor)->replayer.actor);
}

static enum status visit_run(struct run_visitor *visitor, struct bytes run)
{
    return replay_run(&CONTAINER_OF(visitor, struct journal_replay, visitor)->replayer, run,
                      replay_recorded);
}

enum status replay_file(struct source *source, uint64_t number, struct keyspace *keyspace,
                        struct attachment_codec *codec, uint64_t *n_records)
{
    struct journal_replay replay = {
        {{.keyspace = keyspace, .may_block = true}, fetch}, {leave_gate, visit_run}, codec};
    codec->number = number;
    struct frames_survey survey;
    enum status status = frames_read(source, number, &replay.visitor, &keyspace->stopping, &survey);
    status = replay_finish(&replay.replayer, status);
    *n_records += replay.replayer.n_records;

    const bool is_no_fault_of_the_file = status == STATUS_OK || status == STATUS_NOMEM ||
                                         status == STATUS_IO || status == STATUS_NEWER ||
                                         keyspace->stopping;
    return is_no_fault_of_the_file ? status : STATUS_CORRUPT;
}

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

    struct replayer replayer = {actor, fetch};
    enum status status = closings.run.failed
                             ? STATUS_NOMEM
                             : replay_run(&replayer, buffer_bytes(&closings.run), replay_recorded);
    status = replay_finish(&replayer, status);
    buffer_fini(&closings.run);
    return status;
}
