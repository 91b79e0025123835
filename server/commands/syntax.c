#include "server/commands/syntax.h"

#include <assert.h>
#include <ctype.h>

enum { MAX_NODES = 64 };

struct node {
    const char *type;
    struct bytes name;
    struct bytes token; /* The word to be typed in front, if any. */
    bool optional, multiple;
    struct node *children, *next;
};

struct parser {
    const char *at;
    struct node nodes[MAX_NODES];
    size_t n_nodes;
};

static struct node *new_node(struct parser *parser, const char *type)
{
    assert(parser->n_nodes < MAX_NODES);
    struct node *const node = &parser->nodes[parser->n_nodes++];
    *node = (struct node){.type = type, .name = bytes_of(type)};
    return node;
}

static bool skip(struct parser *parser, const char *text)
{
    parser->at += strspn(parser->at, " ");
    const bool found = strncmp(parser->at, text, strlen(text)) == 0;
    parser->at += found ? strlen(text) : 0;
    return found;
}

static struct bytes take_word(struct parser *parser)
{
    const struct bytes word = {parser->at, strcspn(parser->at, " |()[].")};
    parser->at += word.size;
    return word;
}

/* "NOCREATE", "item", or "ERROR rate". */
static struct node *parse_leaf(struct parser *parser)
{
    struct node *const node = new_node(parser, "pure-token");
    if (isupper(*parser->at)) {
        node->name = node->token = take_word(parser);
        if (parser->at[0] != ' ' || !islower(parser->at[1]))
            return node;
        parser->at++;
    }
    node->name = take_word(parser);
    node->type = bytes_is(node->name, "key") ? "key" : "string";
    return node;
}

/* The grammar nests, and the command table is all it is ever given. */
/* NOLINTBEGIN(misc-no-recursion) */

static struct node *parse_sequence(struct parser *parser);

static struct node *parse_choice(struct parser *parser)
{
    struct node *first = NULL;
    struct node **link = &first;
    do {
        struct node *alternative = parse_sequence(parser);
        assert(alternative != NULL);
        if (alternative->next != NULL) {
            struct node *const block = new_node(parser, "block");
            block->children = alternative;
            alternative = block;
        }
        *link = alternative;
        link = &alternative->next;
    } while (skip(parser, "|"));
    if (first->next == NULL)
        return first;
    struct node *const choice = new_node(parser, "oneof");
    choice->children = first;
    return choice;
}

static struct node *parse_sequence(struct parser *parser)
{
    struct node *first = NULL;
    struct node **link = &first;
    while (skip(parser, "") && strchr("|)]", *parser->at) == NULL) {
        const bool optional = skip(parser, "[");
        const bool grouped = optional || skip(parser, "(");
        struct node *const node = grouped ? parse_choice(parser) : parse_leaf(parser);
        if (grouped)
            skip(parser, optional ? "]" : ")");
        if (optional)
            node->optional = true;
        if (skip(parser, "..."))
            node->multiple = true;
        *link = node;
        link = &node->next;
    }
    return first;
}

static void reply_nodes(struct reply *reply, const struct node *first)
{
    size_t n_nodes = 0;
    for (const struct node *node = first; node != NULL; node = node->next)
        n_nodes++;
    reply_array(reply, n_nodes);

    for (const struct node *node = first; node != NULL; node = node->next) {
        const size_t n_flags = (size_t)node->optional + node->multiple;
        reply_map(reply,
                  (size_t)2 + (node->token.size > 0) + (n_flags > 0) + (node->children != NULL));
        reply_text(reply, "name");
        reply_bulk(reply, node->name);
        reply_text(reply, "type");
        reply_text(reply, node->type);
        if (node->token.size > 0) {
            reply_text(reply, "token");
            reply_bulk(reply, node->token);
        }
        if (n_flags > 0) {
            reply_text(reply, "flags");
            reply_set(reply, n_flags);
        }
        if (node->optional)
            reply_simple(reply, "optional");
        if (node->multiple)
            reply_simple(reply, "multiple");
        if (node->children != NULL) {
            reply_text(reply, "arguments");
            reply_nodes(reply, node->children);
        }
    }
}

/* NOLINTEND(misc-no-recursion) */

void syntax_reply(struct reply *reply, const char *syntax)
{
    struct parser parser = {.at = syntax};
    reply_nodes(reply, parse_sequence(&parser));
    assert(*parser.at == '\0');
}
