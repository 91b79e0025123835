/* The few things that C11 leaves out and every layer needs. */
#ifndef LIB_BASE_H
#define LIB_BASE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define ALWAYS_INLINE __attribute__((always_inline)) inline
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

enum { CACHE_LINE = 64 };

_Static_assert(sizeof(size_t) == 8, "sizes are 64-bit throughout");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tables are stored as they lie in memory, and files are little-endian");

/* About as many prefetches as a core takes in a row without stalling or dropping one. */
enum { PREFETCH_RUN = 16 };

/* GCC treats a function that only prefetches as having no effect, and deletes calls to it. */
#define KEEP_THIS_CALL() __asm__ volatile("")

/* Starts fetching a line into the second-level cache. Zen 4 drops most of a long run of prefetches
 * into the first level, which made batched checks of a large filter four times as slow. */
static ALWAYS_INLINE void prefetch_line(const void *address)
{
    __builtin_prefetch(address, 0, 2);
    KEEP_THIS_CALL();
}

/* Fetches into the first level, for the few lines that a writer is about to change. Some of the
 * earlier prefetches are dropped, and a writer, unlike a check, would wait for those one after
 * another. */
static ALWAYS_INLINE void prefetch_to_write(const void *address)
{
    __builtin_prefetch(address, 1, 3);
    KEEP_THIS_CALL();
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* The index of the lowest set bit of a word that is not zero. */
static inline unsigned lowest_bit(uint64_t word)
{
    return (unsigned)__builtin_ctzll(word);
}

static inline uint64_t divide_up(uint64_t value, uint64_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

/* Reads the flag by which another thread stops long work. A NULL flag is never set. */
static inline bool cancel_is_set(const _Atomic bool *cancel)
{
    return cancel != NULL && *cancel;
}

/* For a counter with one writer at a time. Relaxed: others read it only to report it. */
static inline void counter_add(_Atomic uint64_t *counter, int64_t amount)
{
    const uint64_t value = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, value + (uint64_t)amount, memory_order_relaxed);
}

/* Raises a shared counter by up to `wanted`, but not past `limit`, and returns by how much. */
static inline uint64_t counter_claim(_Atomic uint64_t *counter, uint64_t limit, uint64_t wanted)
{
    for (uint64_t value = *counter; value < limit;) {
        const uint64_t granted = min_u64(wanted, limit - value);
        if (atomic_compare_exchange_weak(counter, &value, value + granted))
            return granted;
    }
    return 0;
}

#endif
