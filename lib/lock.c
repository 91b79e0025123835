#include "lib/lock.h"

#include <linux/futex.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A holder is usually gone within a microsecond, far sooner than a sleep and a wake-up. */
enum { SPINS = 4000 };

void lock_wait(struct lock *lock)
{
    for (unsigned i = 0; i < SPINS; i++) {
        /* Relaxed: only a hint of when lock_try is worth its cost. */
        if (atomic_load_explicit(&lock->state, memory_order_relaxed) == LOCK_FREE && lock_try(lock))
            return;
    }
    while (atomic_exchange(&lock->state, LOCK_AWAITED) != LOCK_FREE)
        syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, LOCK_AWAITED, NULL, NULL, 0);
}

void lock_wake(struct lock *lock)
{
    syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
