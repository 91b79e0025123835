#include "server/store/manifest.h"

#include "server/util/numbers.h"

static const char magic[STORE_MAGIC_SIZE] = "\x89TAMMF\r\n";
static const struct file_name manifest_name = {FILE_MANIFEST, 0};

enum status manifest_read(const char *dir, struct manifest *manifest)
{
    struct stored_file file;
    struct decoder decoder;
    decoder_init(&decoder, &file.source);
    decoder_fail(&decoder, stored_file_open(&file, dir, manifest_name));
    store_decode_header(&decoder, magic);
    manifest->seed = decode_u64(&decoder);
    manifest->snapshot = decode_u64(&decoder);
    manifest->end = decode_u64(&decoder);
    manifest->synced.file = decode_u64(&decoder);
    manifest->synced.offset = decode_u64(&decoder);
    decode_checksum(&decoder);
    decoder_require(&decoder, file.source.remaining == 0 &&
                                  manifest->end >= manifest_first_journal(manifest));
    stored_file_close(&file);
    return decoder.status;
}

enum status manifest_replace(const char *dir, struct manifest *manifest, struct manifest next)
{
    struct draft draft;
    struct encoder encoder;
    encoder_init(&encoder, &draft.sink);
    encoder_fail(&encoder, draft_open(&draft, dir));
    store_encode_header(&encoder, magic, STORE_VERSION);
    encode_u64(&encoder, next.seed);
    encode_u64(&encoder, next.snapshot);
    encode_u64(&encoder, next.end);
    encode_u64(&encoder, next.synced.file);
    encode_u64(&encoder, next.synced.offset);
    encode_checksum(&encoder);
    const enum status status = draft_close(&draft, encoder.status, manifest_name);
    if (status == STATUS_OK)
        *manifest = next;
    return status;
}

static void remove_if_unnamed(void *context, const char *dir, struct file_name name)
{
    const struct manifest *const manifest = context;
    const bool in_range =
        name.number >= manifest_first_journal(manifest) && name.number < manifest->end;
    if ((name.kind == FILE_SNAPSHOT && name.number != manifest->snapshot) ||
        (name.kind == FILE_JOURNAL && !in_range))
        directory_remove(dir, name);
}

void manifest_sweep(const char *dir, struct manifest manifest)
{
    const enum status status = directory_list(dir, remove_if_unnamed, &manifest);
    (void)status; /* Files that are left do no harm, and the next sweep removes them. */
}

static void include_file(void *context, const char *dir, struct file_name name)
{
    (void)dir;
    struct manifest *const manifest = context;
    if (name.kind == FILE_SNAPSHOT)
        manifest->snapshot = max_u64(manifest->snapshot, name.number);
    if (name.kind == FILE_JOURNAL)
        manifest->end = max_u64(manifest->end, name.number + 1);
}

enum status manifest_guess(const char *dir, struct manifest *manifest)
{
    *manifest = (struct manifest){.seed = random_u64()};
    const enum status status = directory_list(dir, include_file, manifest);
    manifest->end = max_u64(manifest->end, manifest_first_journal(manifest));
    return status;
}
