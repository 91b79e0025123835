/* How many error replies have been sent with each code. Any thread may call. */
#ifndef SERVER_COMMANDS_ERROR_STATS_H
#define SERVER_COMMANDS_ERROR_STATS_H

#include "lib/bytes.h"
#include "lib/lock.h"

/* Scripts can make up codes. Those past these limits count as ERR. */
enum { MAX_ERROR_CODES = 64, MAX_ERROR_CODE_SIZE = 31 };

struct error_stats {
    struct lock lock; /* Taken to add a code. */
    _Atomic size_t n_codes;
    struct error_count {
        char code[MAX_ERROR_CODE_SIZE + 1]; /* Capitals, digits and underscores. Never changed. */
        _Atomic uint64_t count;
    } codes[MAX_ERROR_CODES];
};

/* The server's own codes are listed from the start, since Prometheus sees no increase in the first
 * sample of a series. `stats` is zeroed. */
void error_stats_init(struct error_stats *stats);

/* Counts the errors in whole replies, at any depth. Returns how many of the replies hold one. */
uint64_t error_stats_count(struct error_stats *stats, struct bytes replies);

uint64_t error_stats_total(const struct error_stats *stats);
void error_stats_reset(struct error_stats *stats);

#endif
