#include "server/cli/keyscan.h"

#include "server/cli/connect.h"
#include "server/cli/messages.h"
#include "server/util/log.h"

bool keyscan_open(struct keyscan *scan, const struct url *url)
{
    const struct redis_source_options options = {scan->match, connect_to, .reads_ahead = true};
    return redis_source_open(&scan->source, url, options) &&
           redis_source_next(&scan->source, &scan->keys);
}

void keyscan_close(struct keyscan *scan)
{
    redis_source_close(&scan->source);
}

bool keyscan_next(struct keyscan *scan, struct bytes items[FILTER_BATCH], size_t *n_items)
{
    while (scan->keys != NULL && scan->n_taken == scan->keys->elements) {
        scan->n_taken = 0;
        if (!redis_source_next(&scan->source, &scan->keys))
            return false;
    }
    *n_items = 0;
    if (scan->keys == NULL)
        return true;
    const size_t prefix_size = strlen(scan->strip);
    *n_items = min_u64(scan->keys->elements - scan->n_taken, FILTER_BATCH);
    for (size_t i = 0; i < *n_items; i++) {
        const redisReply *const key = scan->keys->element[scan->n_taken++];
        if (strncmp(key->str, scan->strip, prefix_size) != 0)
            return COMPLAIN("the key %s does not begin with %s, which --strip is to remove; "
                            "narrow --match",
                            printable((struct bytes){key->str, key->len}).text,
                            printable(bytes_of(scan->strip)).text);
        items[i] = (struct bytes){key->str + prefix_size, key->len - prefix_size};
    }
    return true;
}
