/* What turns the lines of one format into items. */
#ifndef SERVER_LISTS_PARSER_H
#define SERVER_LISTS_PARSER_H

#include "server/lists/items.h"
#include "server/lists/lines.h"

/* Each format embeds this as the first member of a block from calloc. */
struct list_parser {
    const struct list_parser_ops *ops;
    struct error *error;
    const struct list_options *options;
    struct list_items *items;
    enum list_format format;

    bool in_quotes;    /* The next line goes on with a cell, so it is no comment. */
    bool is_undecided; /* The lines so far may yet be refused, for what they all look like. */
};

/* Whatever returns false has set the error. All but `feed` are optional. */
struct list_parser_ops {
    size_t size; /* Of the format's own struct. */
    bool (*init)(struct list_parser *parser);
    bool (*feed)(struct list_parser *parser, const struct list_line *line);
    bool (*end)(struct list_parser *parser);
    void (*fini)(struct list_parser *parser); /* Also after a failed init. */
};

extern const struct list_parser_ops list_plain_ops; /* One item a line. */
extern const struct list_parser_ops list_table_ops; /* CSV, TSV and COPY. */
extern const struct list_parser_ops list_hosts_ops;
extern const struct list_parser_ops list_json_ops;

bool list_is_hosts_line(struct bytes line);

#endif
