#include "server/commands/error_stats.h"

#include "proto/reply.h"

/* The index of a code, or `n_codes`. */
static size_t find_code(const struct error_stats *stats, size_t n_codes, struct bytes code)
{
    size_t i = 0;
    while (i < n_codes && !bytes_equal(code, bytes_of(stats->codes[i].code)))
        i++;
    return i;
}

static struct error_count *find_or_add(struct error_stats *stats, struct bytes code)
{
    const size_t n_codes = stats->n_codes;
    size_t i = find_code(stats, n_codes, code);
    if (i < n_codes)
        return &stats->codes[i];
    lock_acquire(&stats->lock);
    i = find_code(stats, stats->n_codes, code);
    if (i == stats->n_codes && i < MAX_ERROR_CODES) {
        memcpy(stats->codes[i].code, code.data, code.size);
        stats->n_codes++;
    }
    lock_release(&stats->lock);
    return &stats->codes[i < MAX_ERROR_CODES ? i : 0];
}

void error_stats_init(struct error_stats *stats)
{
    static const char *const codes[] = {"ERR",    "EXECABORT", "IOERR",     "LOADING",
                                        "NOAUTH", "NOFILTER",  "NOPERM",    "OOM",
                                        "STALE",  "UNCERTAIN", "WRONGPASS", "WRONGTYPE"};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        find_or_add(stats, bytes_of(codes[i]));
}

/* Some of RedisBloom's errors, such as "Filter is full", have no code. */
static struct bytes code_of(struct bytes error)
{
    size_t size = 0;
    for (; size < error.size && error.data[size] != ' '; size++) {
        const char c = error.data[size];
        if (!((c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_'))
            return bytes_of("ERR");
    }
    return size > 0 && size <= MAX_ERROR_CODE_SIZE ? (struct bytes){error.data, size}
                                                   : bytes_of("ERR");
}

static void count_error(void *stats, struct bytes error)
{
    find_or_add(stats, code_of(error))->count++;
}

uint64_t error_stats_count(struct error_stats *stats, struct bytes replies)
{
    return reply_visit_errors(replies, count_error, stats);
}

uint64_t error_stats_total(const struct error_stats *stats)
{
    uint64_t total = 0;
    for (size_t i = 0; i < stats->n_codes; i++)
        total += stats->codes[i].count;
    return total;
}

void error_stats_reset(struct error_stats *stats)
{
    for (size_t i = 0; i < stats->n_codes; i++)
        stats->codes[i].count = 0;
}
