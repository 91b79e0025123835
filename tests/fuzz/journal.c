/* Whatever a journal file or a snapshot holds, recovery refuses it or applies it, and leaks
 * nothing. The input is tried as a journal file, as a snapshot, and as one run of records that has
 * been framed properly. Only the checksums of frames are looked at. */
#include <stdlib.h>

#include "server/store/replay.h"
#include "server/util/pool.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void __wrap_decode_checksum(struct decoder *decoder);

/* The seeds are of this journal file. */
enum { NUMBER = 2 };

/* Where side files are looked for. It has none, and is never written. */
static const char dir[] = "tests/fuzz";

void __wrap_decode_checksum(struct decoder *decoder)
{
    decode_u64(decoder);
}

static void recover(struct bytes snapshot, struct bytes journal)
{
    struct pool *const pool = pool_create(1);
    struct keyspace *const keyspace = keyspace_create(pool);
    struct attachments *attachments = NULL;
    if (pool == NULL || keyspace == NULL || attachments_create(dir, &attachments) != STATUS_OK)
        abort();
    keyspace->budget.limit = 4 * MIB;
    struct attachment_codec codec =
        attachment_codec_of(attachments, &keyspace->budget, ATTACHMENTS_INSPECT);

    struct memory_source memory = memory_source_of(snapshot);
    struct catalog *catalog = NULL;
    if (image_read(&memory.source, &keyspace->budget, (struct image_options){&codec.kept}, &catalog,
                   &keyspace->default_seed) == STATUS_OK) {
        catalog_destroy(keyspace->catalog);
        keyspace->catalog = catalog;
    }
    memory = memory_source_of(journal);
    uint64_t n_records = 0;
    const enum status replayed = replay_file(&memory.source, NUMBER, keyspace, &codec, &n_records);
    if ((replayed == STATUS_OK || n_records == 0) && replay_close_loads(keyspace) == STATUS_NOMEM)
        abort();

    attachments_destroy(attachments);
    pool_destroy(pool);
    catalog_destroy(keyspace->catalog);
    keyspace->catalog = NULL;
    if (keyspace->budget.used != 0)
        abort();
    keyspace_destroy(keyspace);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes input = {(const char *)data, min_u64(size, FRAMES_MAX_RUN)};
    recover(input, input);

    struct buffer file = {0};
    struct buffer_sink sink = buffer_sink_of(&file);
    if (frames_write_heading(&sink.sink) != STATUS_OK || !buffer_reserve(&file, FRAMES_MAX_SIZE))
        abort();
    struct journal_place place = {NUMBER, file.size};
    frames_put(&place, FRAME_COMMIT, input, file.data + file.size);
    recover(bytes_of(""), (struct bytes){file.data, place.offset});
    buffer_fini(&file);
    return 0;
}
