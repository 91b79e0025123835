/* What follows from the latest answers of the listed Sentinels. Times are on the steady clock. */
#ifndef SERVER_FLEET_MAJORITY_H
#define SERVER_FLEET_MAJORITY_H

#include "server/fleet/address.h"

enum {
    /* A Sentinel that fails over sees the promotion within a second, by INFO, and tells the others
     * within two, by its hello messages. */
    SENTINEL_NEWS_MS = 3000,
    /* How long a Sentinel has to answer, and how long its answer is then acted on. */
    SENTINEL_TIMEOUT_MS = 3000,
};

/* One Sentinel's latest answer; all zero if it has given none. */
struct opinion {
    uint64_t asked_ms;
    uint64_t answered_ms;
    struct endpoint master;
    uint64_t epoch;
    bool is_failing_over; /* It has begun a failover, and does not name the new master yet. */
    uint64_t n_replicas;
    uint64_t n_sentinels; /* That it knows of, with itself. */
};

/* All zero unless more than half of the Sentinels name one master. */
struct majority {
    struct endpoint master;
    uint64_t agreed_ms; /* More than half named it when asked at this time or later. */
    bool is_recent;     /* More than half did so in answers that are still acted on. */
    /* Every Sentinel that exists named it when asked at this time or later, and none was failing
     * over. It is 0 if there is no such time. */
    uint64_t unanimous_ms;
    bool is_contested;   /* A Sentinel is failing over, or names another in a newer epoch. */
    uint64_t n_replicas; /* The most that any of them knows of. */
};

struct majority majority_of(const struct opinion *opinions, size_t n_opinions, uint64_t now_ms);

/* Whether it is sure that a replica which had left the master by `left_ms` was not promoted. */
bool majority_rules_out_promotion(const struct majority *majority, uint64_t left_ms);

#endif
