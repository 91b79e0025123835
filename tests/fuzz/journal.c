/* Whatever a journal file or a snapshot holds, recovery refuses it or applies it, and leaks
 * nothing. The input is tried as a journal file, as a snapshot, and as one run of records that has
 * been framed properly. Only the checksums of frames are looked at. */
#include <stdlib.h>

#include "server/keyspace/lazy_free.h"
#include "server/loads/orphans.h"
#include "server/store/recovery.h"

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
    struct keyspace *const keyspace = keyspace_create(NULL);
    struct attachments *attachments = NULL;
    if (keyspace == NULL || attachments_create(dir, &attachments) != STATUS_OK)
        abort();
    keyspace_budget(keyspace)->limit = 4 * MIB;
    struct recovery recovery = {
        dir, keyspace,
        attachment_codec_of(attachments, keyspace_budget(keyspace), ATTACHMENTS_INSPECT)};

    struct memory_source memory = memory_source_of(snapshot);
    const enum status restored = image_restore(keyspace, &memory.source, &recovery.codec.kept);
    (void)restored; /* The journal is then replayed on an empty keyspace. */
    memory = memory_source_of(journal);
    const enum status replayed = recovery_replay(&recovery, &memory.source, NUMBER);
    if ((replayed == STATUS_OK || recovery.n_records == 0) &&
        orphans_close_all(keyspace) == STATUS_NOMEM)
        abort();

    attachments_destroy(attachments);
    if (keyspace_replace(keyspace, 0, SUSPICION_NONE, NULL, NULL) != STATUS_OK ||
        !lazy_free_await(keyspace_budget(keyspace), 0))
        abort();
    keyspace_destroy(keyspace);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes input = {(const char *)data, min_u64(size, FRAMES_MAX_RUN)};
    recover(input, input);

    struct buffer file = {0};
    struct buffer_sink sink = buffer_sink_of(&file);
    if (frames_write_header(&sink.sink, 1) != STATUS_OK || !buffer_reserve(&file, FRAMES_MAX_SIZE))
        abort();
    struct journal_place place = {NUMBER, file.size};
    frames_put(&place, FRAME_COMMIT, input, file.data + file.size);
    recover(bytes_of(""), (struct bytes){file.data, place.offset});
    buffer_fini(&file);
    return 0;
}
