/* How recently a followed filter was known to hold every row of its table, which decides whether a
 * check may answer "no". The filter's follower writes it, and any thread reads it.
 *
 * All times are nanoseconds on this process's steady clock. */
#ifndef SERVER_LOADS_FRESHNESS_H
#define SERVER_LOADS_FRESHNESS_H

#include "lib/bytes.h"
#include "server/util/progress.h"

/* How the column's values are written as items. */
enum value_form { FORM_TEXT, FORM_INTEGER, FORM_UUID, FORM_BYTES };

struct freshness {
    uint64_t max_lag_ns;
    _Atomic uint64_t as_of_ns; /* The filter holds every row that was committed before this. */
    _Atomic enum value_form form;
    _Atomic bool is_following; /* The table is loaded, and its changes are arriving. */

    /* With max-lag 0, checks ask for fences and wait for them. */
    _Atomic bool is_prompt;   /* A fence that is asked for will be settled soon. */
    _Atomic uint64_t n_asked; /* How many requests have asked since the last fence began. */
    struct progress settled;  /* Checks that arrived before this have nothing to wait for. */
    int wake_fd;              /* An eventfd, which tells the follower that a check has asked. */
};

MUST_CHECK bool freshness_init(struct freshness *freshness, uint64_t max_lag_ms);
void freshness_fini(struct freshness *freshness);

/* For checks */

enum verdict {
    VERDICT_FRESH, /* The filter's "no" is true. */
    VERDICT_STALE, /* The answer is "maybe". */
    VERDICT_WAIT,  /* A fence would tell. Ask for one, wait for `settled`, and check again. */
};

/* Judges a check that arrived at `arrived_ns`. Call it before reading the filter. */
enum verdict freshness_judge(const struct freshness *freshness, uint64_t arrived_ns);
void freshness_ask(struct freshness *freshness);

/* Whether the database might take `item` for a value that it writes otherwise, as it takes 007 for
 * 7. The filter knows only the database's spelling, so it cannot deny such an item. */
bool freshness_is_other_spelling(const struct freshness *freshness, struct bytes item);

/* For reports */

/* A followed filter is complete if it is loaded and this holds. */
bool freshness_is_following(const struct freshness *freshness);

/* The age of the last fence that passed, or UINT64_MAX if none has. */
uint64_t freshness_lag_ms(const struct freshness *freshness);

/* For the follower */

/* Returns the time at which a fence begins. It serves the requests that have asked so far, and
 * gives their number. */
uint64_t freshness_begin_fence(struct freshness *freshness, uint64_t *n_served);

/* A fence that began at `began_ns` has passed. */
void freshness_confirm(struct freshness *freshness, uint64_t began_ns);

/* A fence is overdue. Until one passes, checks answer "maybe" instead of waiting. */
void freshness_stop_waits(struct freshness *freshness);

/* The filter may lack rows, and answers "maybe" until a fence passes. */
void freshness_revoke(struct freshness *freshness);

#endif
