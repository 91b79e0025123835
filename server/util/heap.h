/* Giving freed heap back to the system. Left to itself, malloc returns only the end of an arena, so
 * the memory of deleted small filters would stay resident beside the large ones that follow. */
#ifndef SERVER_UTIL_HEAP_H
#define SERVER_UTIL_HEAP_H

#include <stdint.h>

void heap_configure(void); /* Before any thread starts. */

/* Any thread may call these two, but not a loop, and not inside the gate: they take time in
 * proportion to what was freed. */
void heap_trim(void);

/* Trims if the resident memory beyond `bytes_in_use` has grown enough since the last trim. */
void heap_trim_if_due(uint64_t bytes_in_use);

#endif
