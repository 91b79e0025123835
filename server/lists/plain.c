/* One item a line. */
#include "server/lists/parser.h"
#include "server/lists/sniffer.h"

struct plain {
    struct list_parser parser;
    bool header_pending;
    struct list_sniffer sniffer;
};

static bool init(struct list_parser *parser)
{
    struct plain *const plain = CONTAINER_OF(parser, struct plain, parser);
    plain->header_pending = parser->options->header;
    plain->sniffer.error = parser->error;
    return true;
}

static bool feed(struct list_parser *parser, const struct list_line *line)
{
    struct plain *const plain = CONTAINER_OF(parser, struct plain, parser);
    if (parser->format == FORMAT_UNKNOWN) {
        if (!list_sniffer_line(&plain->sniffer, line))
            return false;
        parser->is_undecided = !plain->sniffer.is_over;
    }
    if (plain->header_pending) {
        plain->header_pending = !parser->options->raw && list_trim(line->text).size == 0;
        parser->items->counts.skipped++;
    } else {
        list_items_add(parser->items, line->text);
    }
    return true;
}

static bool end(struct list_parser *parser)
{
    return parser->format != FORMAT_UNKNOWN ||
           list_sniffer_end(&CONTAINER_OF(parser, struct plain, parser)->sniffer);
}

const struct list_parser_ops list_plain_ops = {sizeof(struct plain), init, feed, end};
