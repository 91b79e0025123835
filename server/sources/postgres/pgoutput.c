#include "server/sources/postgres/pgoutput.h"

#include <stdlib.h>

/* Where a relation's rows have the column. Partitions can differ in the order of their columns. */
struct layout {
    bool is_known;
    bool is_key; /* The column is part of the replica identity. */
    uint16_t index;
};

/* Failure sticks, and reads after it give zeroes. */
struct cursor {
    struct bytes rest;
    bool failed;
};

/* One column of a row. */
struct cell {
    enum { CELL_NULL = 'n', CELL_UNCHANGED = 'u', CELL_TEXT = 't' } kind;
    struct bytes text;
};

bool pgoutput_init(struct pgoutput *pgoutput, const struct table *table)
{
    *pgoutput = (struct pgoutput){table, calloc(table_n_relations(table), sizeof(struct layout))};
    return pgoutput->layouts != NULL;
}

void pgoutput_fini(struct pgoutput *pgoutput)
{
    free(pgoutput->layouts);
}

static struct bytes take(struct cursor *cursor, size_t size)
{
    cursor->failed |= size > cursor->rest.size;
    if (cursor->failed)
        return (struct bytes){"", 0};
    const struct bytes taken = {cursor->rest.data, size};
    cursor->rest = (struct bytes){cursor->rest.data + size, cursor->rest.size - size};
    return taken;
}

static uint64_t take_number(struct cursor *cursor, size_t size)
{
    const struct bytes big_endian = take(cursor, size);
    uint64_t number = 0;
    for (size_t i = 0; i < big_endian.size; i++)
        number = number << 8 | (uint8_t)big_endian.data[i];
    return number;
}

static struct bytes take_string(struct cursor *cursor)
{
    const struct bytes string = take(cursor, strnlen(cursor->rest.data, cursor->rest.size));
    take(cursor, 1);
    return string;
}

/* NULL for a relation that is not followed. A new partition is one, until the reload that the
 * table's fingerprint causes. */
static struct layout *take_relation(const struct pgoutput *pgoutput, struct cursor *cursor)
{
    const ptrdiff_t index = table_find_relation(pgoutput->table, (uint32_t)take_number(cursor, 4));
    return index >= 0 ? &pgoutput->layouts[index] : NULL;
}

static void read_layout(const struct pgoutput *pgoutput, struct cursor *cursor)
{
    struct layout *const layout = take_relation(pgoutput, cursor);
    if (layout == NULL)
        return;
    *layout = (struct layout){0};
    take_string(cursor); /* The schema. */
    take_string(cursor); /* The name. */
    take(cursor, 1);     /* The kind of replica identity. */
    const uint64_t n_columns = take_number(cursor, 2);
    for (uint64_t i = 0; i < n_columns; i++) {
        const bool is_key = take_number(cursor, 1) & 1;
        if (bytes_equal(take_string(cursor), bytes_of(pgoutput->table->options->column)))
            *layout = (struct layout){true, is_key, (uint16_t)i};
        take(cursor, 8); /* The type and its modifier. */
    }
}

static struct cell take_row(struct cursor *cursor, const struct layout *layout)
{
    struct cell wanted = {CELL_NULL};
    const uint64_t n_columns = take_number(cursor, 2);
    cursor->failed |= layout->index >= n_columns;
    for (uint64_t i = 0; i < n_columns && !cursor->failed; i++) {
        struct cell cell = {(uint8_t)take_number(cursor, 1)};
        if (cell.kind == CELL_TEXT)
            cell.text = take(cursor, take_number(cursor, 4));
        else
            cursor->failed |= cell.kind != CELL_NULL && cell.kind != CELL_UNCHANGED;
        if (i == layout->index)
            wanted = cell;
    }
    return wanted;
}

/* An update has the old row's key before the new row if the key changed, and the whole old row if
 * the replica identity is FULL. A value that is known to be unchanged is in the filter already.
 * For partitions, the layout may name the parent's key while the rows follow their own. */
static void read_row(const struct pgoutput *pgoutput, struct cursor *cursor,
                     const struct layout *layout, bool is_update, struct stream_event *event)
{
    const bool has_old = take_number(cursor, 1) != 'N';
    struct cell old = {CELL_NULL};
    if (has_old) {
        old = take_row(cursor, layout);
        cursor->failed |= take_number(cursor, 1) != 'N';
    }
    const struct cell new = take_row(cursor, layout);
    const bool looks_unchanged =
        is_update &&
        (has_old ? old.kind == CELL_TEXT && new.kind == CELL_TEXT &&bytes_equal(old.text, new.text)
                 : layout->is_key);
    const bool is_unchanged = looks_unchanged && table_n_relations(pgoutput->table) == 1;
    event->has_value = new.kind == CELL_TEXT && !is_unchanged;
    event->value = new.text;
    event->may_remove_value = is_update && !looks_unchanged && new.kind != CELL_UNCHANGED;
}

static bool read_change(struct pgoutput *pgoutput, struct cursor *cursor,
                        struct stream_event *event, struct error *error)
{
    const uint64_t type = take_number(cursor, 1);
    if (type == 'I' || type == 'U') {
        const struct layout *const layout = take_relation(pgoutput, cursor);
        if (layout != NULL && !layout->is_known)
            return FAIL_AS(error, STATUS_STALE, "rows of %s arrive without the column",
                           pgoutput->table->name.data);
        if (layout != NULL)
            read_row(pgoutput, cursor, layout, type == 'U', event);
    } else if (type == 'D') {
        event->may_remove_value = take_relation(pgoutput, cursor) != NULL;
    } else if (type == 'R') {
        read_layout(pgoutput, cursor);
    } else if (type == 'C') {
        take(cursor, 9); /* Flags, and where the commit record starts. */
        event->delivered_lsn = take_number(cursor, 8);
    } else {
        /* Begin, origin, type and truncate. A truncation changes the table's fingerprint. */
        cursor->failed |= type != 'B' && type != 'O' && type != 'Y' && type != 'T';
    }
    return true;
}

bool pgoutput_read(struct pgoutput *pgoutput, struct bytes message, struct stream_event *event,
                   struct error *error)
{
    struct cursor cursor = {message};
    *event = (struct stream_event){0};
    const uint64_t type = take_number(&cursor, 1);
    if (type == 'k') {
        event->delivered_lsn = take_number(&cursor, 8);
        take(&cursor, 8); /* The time. */
        event->wants_reply = take_number(&cursor, 1) != 0;
    } else {
        cursor.failed |= type != 'w';
        take(&cursor, 24); /* Two positions and the time. */
        if (!read_change(pgoutput, &cursor, event, error))
            return false;
    }
    return !cursor.failed || FAIL(error, "the database sent a message that Tamis cannot read");
}
