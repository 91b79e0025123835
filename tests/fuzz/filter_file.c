/* A filter file is refused with nothing leaked and nothing large allocated, or gives a filter that
 * keeps what is added to it and whose own file can be read. Its checksums are not looked at. */
#include "lib/filter_file.h"

#include <stdlib.h>

#include "lib/buffer.h"
#include "tests/support/random.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void __wrap_decode_checksum(struct decoder *decoder);

void __wrap_decode_checksum(struct decoder *decoder)
{
    decode_u64(decoder);
}

static enum status read_filter(struct bytes file, struct budget *budget, struct filter **out)
{
    struct memory_source memory = memory_source_of(file);
    return filter_file_read(&memory.source, budget, out);
}

static bool keeps_its_adds(struct filter *filter)
{
    enum { N = 40 };
    uint64_t hashes[N * HASH_MAX_WORDS];
    for (size_t i = 0; i < COUNT_OF(hashes); i++)
        hashes[i] = test_hash(i);
    uint8_t outcomes[N], answers[N] = {0};
    filter_prefetch(filter, hashes, N);
    filter_write(filter, OP_ADD, hashes, N, outcomes, NULL);
    filter_describe(filter);

    struct buffer file = {0};
    struct buffer_sink sink = buffer_sink_of(&file);
    struct filter *copy = NULL;
    bool kept = filter_file_write(filter, filter_mark(filter), &sink.sink) == STATUS_OK &&
                read_filter(buffer_bytes(&file), NULL, &copy) == STATUS_OK;
    if (kept)
        filter_check(copy, hashes, N, answers);
    for (size_t i = 0; kept && i < N; i++)
        kept = answers[i] || outcomes[i] > OUTCOME_YES;
    if (kept && filter_supports(copy, OP_DELETE))
        filter_write(copy, OP_DELETE, hashes, N, outcomes, NULL);
    filter_release(copy);
    buffer_fini(&file);
    return kept;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Running into this limit would show that a size in the file had been believed. */
    struct budget budget = {.limit = MIB + 256 * size};
    struct filter *filter = NULL;
    const enum status status =
        read_filter((struct bytes){(const char *)data, size}, &budget, &filter);
    if (status == STATUS_NOMEM || (status == STATUS_OK && !keeps_its_adds(filter)))
        abort();
    filter_release(filter);
    if (budget.used != 0)
        abort();
    return 0;
}
