#include "proto/words.h"

static bool is_blank(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static int hex_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    const int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* Decodes one character between quotes, and steps over it. */
static char next_quoted(const char **cursor, const char *end, char quote)
{
    const char *const at = (*cursor)++;
    if (at[0] != '\\' || end - at < 2 || (quote == '\'' && at[1] != '\''))
        return at[0];
    if (at[1] == 'x' && end - at >= 4 && hex_value(at[2]) >= 0 && hex_value(at[3]) >= 0) {
        *cursor = at + 4;
        return (char)(hex_value(at[2]) * 16 + hex_value(at[3]));
    }
    *cursor = at + 2;
    static const char letters[] = "nrtba", meanings[] = "\n\r\t\b\a";
    const char *const letter = memchr(letters, at[1], sizeof letters - 1);
    return *(letter != NULL ? &meanings[letter - letters] : &at[1]);
}

enum word_status words_next(struct bytes *line, char *text, struct bytes *word)
{
    const char *at = line->data;
    const char *const end = at + line->size;
    while (at < end && is_blank(*at))
        at++;
    if (at == end)
        return WORD_NONE_LEFT;

    size_t size = 0;
    char quote = '\0';
    while (at < end && (quote != '\0' || !is_blank(*at))) {
        char decoded = *at;
        if (quote == '\0' && (decoded == '"' || decoded == '\'')) {
            quote = *at++;
            continue;
        }
        if (quote == '\0') {
            at++;
        } else if (decoded != quote) {
            decoded = next_quoted(&at, end, quote);
        } else {
            quote = '\0';
            if (++at < end && !is_blank(*at))
                return WORD_BAD_QUOTES;
            break;
        }
        if (text != NULL)
            text[size] = decoded;
        size++;
    }
    *word = (struct bytes){text, size};
    *line = (struct bytes){at, (size_t)(end - at)};
    return quote == '\0' ? WORD_FOUND : WORD_BAD_QUOTES;
}
