/* A family is what users see as a filter's type: the commands that it takes, and the details that
 * describe it. Every kind belongs to one. */
#ifndef LIB_FAMILY_H
#define LIB_FAMILY_H

#include <stdbool.h>
#include <stdint.h>

/* Stored in files: never renumber these. FAMILY_ANY stands for a type that is not known or does not
 * matter, and FAMILY_END is one more than the last. */
enum filter_family { FAMILY_ANY, FAMILY_BLOOM = 1, FAMILY_CUCKOO = 2, FAMILY_XOR = 3, FAMILY_END };

/* What a kind reports beyond the common fields, in the member for its family. */
union family_info {
    struct {
        uint64_t bits;
        uint32_t hashes; /* Bits set per item in the newest layer. */
        uint64_t estimated_items;
        uint64_t window_ms;
        bool is_counting;
    } bloom;
    struct {
        uint32_t fingerprint_bits; /* In the newest layer. */
        uint64_t buckets;          /* In the first layer. */
        uint64_t relocations;
        uint64_t relocation_limit_hits;
        uint64_t failed_inserts;
        uint64_t overflow_items;
    } cuckoo;
    struct {
        uint32_t fingerprint_bits;
        const char *layout; /* As built. */
    } xor_table;
};

/* One named value, for FILTER.INFO and `tamis inspect`. */
struct detail {
    const char *name;
    uint64_t number;
    const char *text;    /* If not NULL, it is the value. */
    bool is_flag;        /* The number is a yes or a no. */
    bool is_server_only; /* `tamis inspect` leaves it out. */
};

struct details {
    struct detail list[8]; /* It ends with a NULL name. */
};

struct family {
    const char *name;
    const char *type_name;      /* As TYPE answers, which for Bloom and Cuckoo is as in Redis. */
    const char *command_prefix; /* Of its SCANDUMP and LOADCHUNK. */
    struct details (*details)(const union family_info *);
    bool is_loaded_whole; /* No add creates such a filter, so a missing one is not an empty set. */
};

extern const struct family filter_families[]; /* By enum filter_family. */

#endif
