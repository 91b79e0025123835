/* The one list of filter kinds. */
#include "lib/bloom/bloom.h"
#include "lib/cuckoo/cuckoo.h"
#include "lib/filter.h"
#include "lib/redisbloom/dump.h"
#include "lib/xor/xor.h"

const struct filter_ops *filter_ops_of(unsigned kind)
{
    static const struct filter_ops *const kinds[] = {
        [KIND_BLOOM] = &bloom_ops,
        [KIND_CUCKOO] = &cuckoo_ops,
        [KIND_XOR] = &xor_ops,
        [KIND_WINDOW] = &window_ops,
        [KIND_COUNTING] = &counting_ops,
        [KIND_REDIS_BLOOM] = &redis_bloom_ops,
        [KIND_REDIS_CUCKOO] = &redis_cuckoo_ops,
    };
    return kind < COUNT_OF(kinds) ? kinds[kind] : NULL;
}
