/* The request parser never reads out of bounds, and does not care where its input is split. */
#include "tests/proto/splitting.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const struct bytes stream = {(const char *)data + 1, size - 1};
    struct buffer whole = parse_in_pieces(stream, stream.size, 1);
    struct buffer split = parse_in_pieces(stream, data[0] >> 3, (size_t)(data[0] & 7) + 1);
    if (!bytes_equal(buffer_bytes(&whole), buffer_bytes(&split)))
        abort();
    buffer_fini(&whole);
    buffer_fini(&split);
    return 0;
}
