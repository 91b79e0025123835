/* A hosts file: on each line an address and its names, and perhaps a comment. */

#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>

#include "server/lists/parser.h"

/* Takes the first word off a text that is trimmed, and leaves it so. */
static struct bytes take_word(struct bytes *text)
{
    struct bytes word = {text->data, 0};
    while (word.size < text->size && !list_is_blank(text->data[word.size]))
        word.size++;
    *text = list_trim(list_after(*text, word.size));
    return word;
}

/* Some blocklists save space by writing 0.0.0.0 as 0. */
static bool is_address(struct bytes word)
{
    word = list_until(word, '%'); /* An IPv6 zone. */
    char text[INET6_ADDRSTRLEN] = {0};
    struct in6_addr address;
    if (word.size >= sizeof text)
        return false;
    memcpy(text, word.data, word.size);
    return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1 ||
           strcmp(text, "0") == 0;
}

static bool is_name(struct bytes word)
{
    bool has_letter = false;
    for (size_t i = 0; i < word.size; i++) {
        const unsigned char c = (unsigned char)word.data[i];
        if (c < 0x80 && !isalnum(c) && strchr(".-_*", c) == NULL)
            return false;
        has_letter |= c >= 0x80 || isalpha(c);
    }
    return has_letter;
}

bool list_is_hosts_line(struct bytes line)
{
    struct bytes rest = list_trim(list_until(line, '#'));
    const struct bytes first = take_word(&rest);
    const struct bytes second = take_word(&rest);
    return is_name(second) && is_address(first) &&
           (first.size > 1 || list_holds(second, ".")); /* "0 apples" is not one. */
}

/* Published files are often merged from several, so a name may also stand alone. */
static bool feed(struct list_parser *parser, const struct list_line *line)
{
    const struct bytes text = list_trim(list_until(line->text, '#'));
    struct bytes names = text;
    const struct bytes first = take_word(&names);
    if (text.size == 0)
        parser->items->counts.skipped++;
    else if (names.size == 0 && is_name(first))
        names = first;
    else if (names.size == 0 || !is_address(first))
        return FAIL_AS(parser->error, STATUS_CORRUPT,
                       "line %" PRIu64 " is not an address followed by names, as in a hosts "
                       "file; mend it, or skip it with --comment: \"%.*s\"",
                       line->number, list_shown_size(text), text.data);
    while (names.size > 0)
        list_items_add(parser->items, take_word(&names));
    return true;
}

const struct list_parser_ops list_hosts_ops = {.size = sizeof(struct list_parser), .feed = feed};
