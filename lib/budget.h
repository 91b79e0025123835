/* Memory that is counted, and refused before it is allocated. Any thread may call any of this.
 * A NULL budget is an unlimited one that counts nothing. */
#ifndef LIB_BUDGET_H
#define LIB_BUDGET_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"

#define BUDGET_UNLIMITED UINT64_MAX

struct budget {
    _Atomic uint64_t used;
    _Atomic uint64_t limit;
    _Atomic uint64_t guaranteed_size; /* A block of up to this size is granted past the limit. */
    _Atomic uint64_t overdraft_base;  /* The use when an overdraft began; 0 if there is none. */

    /* Optional, and called before a refusal. While memory is being freed elsewhere, it waits for
     * the use to fall to `max_used`, and returns whether it has. It learns of refunds by setting
     * `wake_below`: each that leaves less than that in use calls `wake`. */
    bool (*await_refunds)(struct budget *budget, uint64_t max_used);
    void (*wake)(struct budget *budget);
    _Atomic uint64_t wake_below;
};

/* Sets whether the calling thread may exceed every limit, and returns the setting before. What it
 * takes is counted all the same. */
bool budget_exempt(bool exempt);

/* Whether work that has to go on at the limit may take its next small step as exempt. Such work may
 * overdraw the budget by a tenth of the limit, or by BUDGET_MIN_OVERDRAFT if that is more, beyond
 * the limit or the use that it found. That allowance is renewed once there is room again. */
#define BUDGET_MIN_OVERDRAFT (4 * MIB)
bool budget_may_overdraw(struct budget *budget);

/* Whether a charge of that size would pass now. `budget` is not NULL. */
bool budget_has_room(struct budget *budget, uint64_t size);

/* Counts memory that is allocated by other means. */
MUST_CHECK bool budget_charge(struct budget *budget, uint64_t size);
MUST_CHECK bool budget_charge_growth(struct budget *budget, uint64_t old_size, uint64_t new_size);
void budget_refund(struct budget *budget, uint64_t size);

/* Returns zeroed memory, or NULL. A block of BUDGET_ALIGNED_SIZE or more starts on a cache line.
 * A large one comes from lib/pages.h: it costs no time until it is touched, and goes straight
 * back to the system when freed. */
#define BUDGET_ALIGNED_SIZE ((size_t)512)
MUST_CHECK void *budget_alloc(struct budget *budget, size_t size);

/* `size` is the one the block was allocated with. Accepts NULL. */
void budget_free(struct budget *budget, void *block, size_t size);

#endif
