#include "server/keyspace/load_marks.h"

#include <string.h>

void load_marks_start(struct load_marks *marks)
{
    if (marks->count == 0)
        load_marks_append(marks, (struct load_mark){0});
}

/* The newest mark that is old enough, or else the first. */
static size_t first_needed(const struct load_marks *marks, uint64_t began_ms)
{
    size_t first = 0;
    while (first + 1 < marks->count && marks->list[first + 1].began_ms + RECENT_ADDS_MS <= began_ms)
        first++;
    return first;
}

uint64_t load_marks_recent_epoch(const struct load_marks *marks, uint64_t began_ms)
{
    return marks->count > 0 ? marks->list[first_needed(marks, began_ms)].epoch : 0;
}

void load_marks_prune(struct load_marks *marks, uint64_t began_ms)
{
    const size_t first = first_needed(marks, began_ms);
    marks->count -= first;
    memmove(marks->list, marks->list + first, marks->count * sizeof marks->list[0]);
}

void load_marks_append(struct load_marks *marks, struct load_mark mark)
{
    marks->count += marks->count < MAX_LOAD_MARKS;
    marks->list[marks->count - 1] = mark;
}
