/* What an exact map holds. The map and its leaves share it. */
#ifndef LIB_EXACT_ENTRY_H
#define LIB_EXACT_ENTRY_H

#include <stdint.h>

struct exact_entry {
    uint64_t hash;
    uint64_t value;
};

/* A packed entry is one word. It leaves out the top EXACT_PREFIX_BITS of its hash, which its whole
 * map shares, and its value is below EXACT_PACKED_VALUES. */
enum { EXACT_PREFIX_BITS = 4, EXACT_PACKED_VALUES = 8 };

#endif
