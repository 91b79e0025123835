/* One item a line. */
#include "server/lists/parser.h"
#include "server/lists/survey.h"

struct plain {
    struct list_parser parser;
    bool header_pending;
    struct list_survey survey;
};

static bool init(struct list_parser *parser)
{
    struct plain *const plain = CONTAINER_OF(parser, struct plain, parser);
    plain->header_pending = parser->problem->options->header;
    plain->survey.problem = parser->problem;
    return true;
}

static bool feed(struct list_parser *parser, const struct list_line *line)
{
    struct plain *const plain = CONTAINER_OF(parser, struct plain, parser);
    if (parser->format == FORMAT_UNKNOWN) {
        if (!list_survey_line(&plain->survey, line))
            return false;
        parser->is_undecided = !plain->survey.is_over;
    }
    if (plain->header_pending) {
        plain->header_pending = !parser->problem->options->raw && list_trim(line->text).size == 0;
        parser->items->counts.skipped++;
    } else {
        list_items_add(parser->items, line->text);
    }
    return true;
}

static bool end(struct list_parser *parser)
{
    return parser->format != FORMAT_UNKNOWN ||
           list_survey_end(&CONTAINER_OF(parser, struct plain, parser)->survey);
}

const struct list_parser_ops list_plain_ops = {sizeof(struct plain), init, feed, end};
