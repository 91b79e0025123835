#include "server/lists/sniffer.h"

#include <inttypes.h>

#include "server/lists/parser.h"

#define OR_LINES ", or --format lines to take each line as an item"
#define DIGITS "0123456789"

enum { SNIFFED_LINES = 1000, MAX_TITLE_ROWS = 5, MANY_FIELDS = 10 };
enum { TAB, COMMA, SEMICOLON, BAR };

static const struct {
    char character;
    const char *name;
    const char *flags;
} SEPARATORS[SNIFFER_SEPARATORS] = {
    [TAB] = {'\t', "tabs", "--format tsv"},
    [COMMA] = {',', "commas", "--format csv"},
    [SEMICOLON] = {';', "semicolons", "--delimiter ';'"},
    [BAR] = {'|', "bars", "--delimiter '|'"},
};

/* Signs in a single line */

bool list_check_not_web_page(struct error *error, struct bytes first_line)
{
    static const char *const tags[] = {"<!doctype", "<html", "<?xml",   "<!--",
                                       "<head>",    "<body", "<title>", "<h1>"};
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        if (bytes_is((struct bytes){first_line.data, min_u64(first_line.size, strlen(tags[i]))},
                     tags[i]))
            return FAIL_AS(error, STATUS_FOREIGN,
                           "this is HTML or XML, perhaps the error page of a failed download; "
                           "fetch the list again, or give --format lines if it is one");
    }
    return true;
}

/* Not [::1], a GUID in braces, or [Section]. */
static bool begins_json(struct bytes text)
{
    if (text.data[0] != '[' && text.data[0] != '{')
        return false;
    const struct bytes rest = list_trim(list_after(text, 1));
    if (rest.size == 0 || rest.data[0] == '"')
        return true;
    if (text.data[0] == '{')
        return rest.size == 1 && rest.data[0] == '}';
    return rest.data[0] == '{' || list_starts_with(rest, bytes_of("[\"")) ||
           list_span(rest, DIGITS "-, []") == rest.size;
}

/* The rule under psql's header, or around MySQL's. */
static bool is_rule(const struct list_sniffer *sniffer, struct bytes text)
{
    const bool has_joints = list_span(text, "-") < text.size;
    if (list_starts_with(text, bytes_of("-[ RECORD 1 ]")))
        return true;
    return sniffer->n_lines <= 2 &&
           (has_joints || (sniffer->n_lines == 2 && sniffer->first_is_indented)) &&
           ((list_holds(text, "---") && list_span(text, "-+|: ") == text.size) ||
            (sniffer->n_lines == 2 && list_starts_with(text, bytes_of("───"))));
}

static bool is_row_count(struct bytes text)
{
    if (text.size == 0 || text.data[0] != '(')
        return false;
    const size_t n_digits = list_span(list_after(text, 1), DIGITS);
    const struct bytes rest = list_after(text, 1 + n_digits);
    return n_digits > 0 && (bytes_is(rest, " rows)") || bytes_is(rest, " row)"));
}

static bool fail_table(struct list_sniffer *sniffer, uint64_t line)
{
    return FAIL_AS(sniffer->error, STATUS_FOREIGN,
                   "line %" PRIu64 " shows that this is a table laid out for reading; export it "
                   "with psql -At, or as CSV for --format csv" OR_LINES,
                   line);
}

static bool check_line(struct list_sniffer *sniffer, struct bytes text, uint64_t number)
{
    if (sniffer->n_lines == 1 && begins_json(text))
        return FAIL_AS(sniffer->error, STATUS_FOREIGN,
                       "line %" PRIu64 " begins JSON; give --format json" OR_LINES, number);
    if (bytes_equal(text, bytes_of("\\N")))
        return FAIL_AS(sniffer->error, STATUS_FOREIGN,
                       "line %" PRIu64 " is \\N, the NULL of PostgreSQL's COPY; give --format "
                       "copy" OR_LINES,
                       number);
    return !is_rule(sniffer, text) || fail_table(sniffer, number);
}

/* Signs in nearly every row */

static size_t separator_of(char c)
{
    size_t i = 0;
    while (i < SNIFFER_SEPARATORS && SEPARATORS[i].character != c)
        i++;
    return i;
}

static void begin_row(struct list_sniffer *sniffer, struct bytes line, struct bytes text)
{
    struct bytes first = {text.data, 0};
    while (first.size < text.size && separator_of(text.data[first.size]) == SNIFFER_SEPARATORS)
        first.size++;
    sniffer->row_is_compound = list_holds(first, "://") || list_holds(first, "=");
    sniffer->row_is_numbered = first.size > 0 && list_span(first, DIGITS) == first.size;
    sniffer->row_is_indented = line.data[0] == ' ';
    sniffer->n_hosts += list_is_hosts_line(text);
    sniffer->n_quoted += text.size > 2 && text.data[0] == '"' && text.data[text.size - 1] == '"';
}

static void count_separators(struct list_sniffer *sniffer, struct bytes text)
{
    bool may_open = true; /* A quote here would begin a cell, or be the second of a pair. */
    for (size_t i = 0; i < text.size; i++) {
        const size_t index = separator_of(text.data[i]);
        if (text.data[i] == '"' && (sniffer->in_quotes || may_open)) {
            sniffer->in_quotes = !sniffer->in_quotes;
            may_open = true;
            continue;
        }
        may_open = index < SNIFFER_SEPARATORS;
        if (index < SNIFFER_SEPARATORS && !sniffer->in_quotes) {
            sniffer->separators[index].n_in_row++;
            sniffer->separators[index].is_tight |=
                i + 1 < text.size ? text.data[i + 1] != ' ' : index != BAR; /* psql pads a NULL. */
        }
    }
}

static bool splits_row(const struct list_sniffer *sniffer, size_t index)
{
    const struct sniffer_separator *const separator = &sniffer->separators[index];
    if (separator->n_in_row == 0 || index == TAB)
        return separator->n_in_row > 0;
    if (index == BAR) /* Keys often hold bars, so only the ways in which psql prints them count. */
        return sniffer->row_is_numbered || (sniffer->row_is_indented && !separator->is_tight);
    /* Prose puts a space after a comma, and URLs and LDAP names have commas of their own. */
    return (separator->is_tight || sniffer->row_is_numbered) &&
           (!sniffer->row_is_compound || separator->has_header);
}

static void end_row(struct list_sniffer *sniffer)
{
    sniffer->n_rows++;
    for (size_t i = 0; i < SNIFFER_SEPARATORS; i++) {
        struct sniffer_separator *const separator = &sniffer->separators[i];
        if (splits_row(sniffer, i)) {
            separator->has_header |= sniffer->n_rows == 1;
            separator
                ->n_rows_with[i == TAB ? 1 : min_u64(separator->n_in_row, SNIFFER_WIDTHS - 1)]++;
        }
        separator->n_in_row = 0;
        separator->is_tight = false;
    }
}

/* The rest may be titles, totals, or a few rows in a hundred. */
static bool is_nearly_all(const struct list_sniffer *sniffer, unsigned n_rows, unsigned at_least)
{
    return n_rows >= at_least &&
           sniffer->n_rows - n_rows <= max_u64(min_u64(n_rows / 3, MAX_TITLE_ROWS), n_rows / 20);
}

static bool check_rows(struct list_sniffer *sniffer)
{
    if (sniffer->in_quotes)
        end_row(sniffer);
    sniffer->is_over = true;
    if (is_nearly_all(sniffer, sniffer->n_hosts, 1))
        return FAIL_AS(sniffer->error, STATUS_FOREIGN,
                       "the lines are an address and names, as in a hosts file; give --format "
                       "hosts" OR_LINES);
    for (size_t i = 0; i < SNIFFER_SEPARATORS; i++) {
        for (size_t width = 1; width < SNIFFER_WIDTHS; width++) {
            if (is_nearly_all(sniffer, sniffer->separators[i].n_rows_with[width],
                              i == TAB || width >= MANY_FIELDS ? 1 : 2))
                return FAIL_AS(sniffer->error, STATUS_FOREIGN,
                               "the lines have columns, separated by %s; give %s with --column "
                               "NAME or --column N" OR_LINES,
                               SEPARATORS[i].name, SEPARATORS[i].flags);
        }
    }
    if (is_nearly_all(sniffer, sniffer->n_quoted, 2))
        return FAIL_AS(sniffer->error, STATUS_FOREIGN,
                       "the lines are in quotes; give --format csv --column 1, or --format json "
                       "for JSON strings" OR_LINES);
    return true;
}

bool list_sniffer_line(struct list_sniffer *sniffer, const struct list_line *line)
{
    if (sniffer->is_over && sniffer->footer_line == 0 &&
        !list_starts_with(line->text, bytes_of("(")))
        return true; /* As for nearly every line of a long list. */
    const struct bytes text = list_trim(line->text);
    if (text.size == 0)
        return true;
    sniffer->footer_line = is_row_count(text) ? line->number : 0;
    if (sniffer->is_over || (text.data[0] == '#' && !sniffer->in_quotes))
        return true;

    if (++sniffer->n_lines == 1)
        sniffer->first_is_indented = line->text.data[0] == ' ';
    if (!check_line(sniffer, text, line->number))
        return false;
    if (!sniffer->in_quotes)
        begin_row(sniffer, line->text, text);
    count_separators(sniffer, text);
    if (!sniffer->in_quotes)
        end_row(sniffer);
    return sniffer->n_lines < SNIFFED_LINES || check_rows(sniffer);
}

bool list_sniffer_end(struct list_sniffer *sniffer)
{
    if (sniffer->footer_line != 0)
        return fail_table(sniffer, sniffer->footer_line);
    return sniffer->is_over || check_rows(sniffer);
}
