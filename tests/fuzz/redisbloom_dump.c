/* A dump is refused with nothing leaked, or gives a filter that keeps what is added to it and whose
 * own file can be read. The input is a byte for the family, two for the header's size, and the
 * chunks. */
#include <stdlib.h>

#include "lib/buffer.h"
#include "lib/filter_file.h"
#include "lib/redisbloom/dump.h"
#include "tests/support/random.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void use(struct filter *filter)
{
    enum { N = 64 };
    uint64_t hashes[N * HASH_MAX_WORDS];
    for (size_t i = 0; i < COUNT_OF(hashes); i++)
        hashes[i] = test_hash(i % 50);
    uint8_t outcomes[N], answers[N];
    if (filter_supports(filter, OP_DELETE))
        filter_write(filter, OP_DELETE, hashes, N, outcomes, NULL);
    filter_write(filter, OP_ADD, hashes, N, outcomes, NULL);
    const struct filter_info info = filter_describe(filter);
    require(filter_spec_problem(&info.spec) == NULL && info.estimated_error_rate <= 1);

    struct buffer file = {0};
    struct buffer_sink sink = buffer_sink_of(&file);
    require(filter_file_write(filter, 0, &sink.sink) == STATUS_OK);
    struct memory_source memory = memory_source_of(buffer_bytes(&file));
    struct filter *copy = NULL;
    require(filter_file_read(&memory.source, NULL, &copy) == STATUS_OK);
    filter_check(copy, hashes, N, answers);
    for (size_t i = 0; i < N; i++)
        require(answers[i] || outcomes[i] > OUTCOME_YES);
    filter_release(copy);
    buffer_fini(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 3)
        return 0;
    const struct bytes header = {(const char *)data + 3,
                                 min_u64(data[1] | (unsigned)data[2] << 8, size - 3)};
    struct memory_source rest =
        memory_source_of((struct bytes){header.data + header.size, size - 3 - header.size});
    struct budget budget = {.limit = 4 * MIB};
    struct filter *filter = NULL;
    if (redisbloom_load(data[0], header, &rest.source, 0, &budget, &filter) == STATUS_OK)
        use(filter);
    filter_release(filter);
    require(budget.used == 0);
    return 0;
}
