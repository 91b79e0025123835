#include "server/util/glob.h"

#include <stdint.h>

static unsigned char next_literal(struct bytes pattern, size_t *at)
{
    if (pattern.data[*at] == '\\' && *at + 1 < pattern.size)
        ++*at;
    return (unsigned char)pattern.data[(*at)++];
}

/* *at is just past the opening bracket, and ends just past the closing one. */
static bool class_matches(struct bytes pattern, size_t *at, unsigned char c)
{
    const bool negated = *at < pattern.size && pattern.data[*at] == '^';
    bool found = false;
    for (*at += negated; *at < pattern.size && pattern.data[*at] != ']';) {
        const unsigned char from = next_literal(pattern, at);
        unsigned char to = from;
        if (*at + 1 < pattern.size && pattern.data[*at] == '-' && pattern.data[*at + 1] != ']') {
            ++*at;
            to = next_literal(pattern, at);
        }
        found |= (c >= from && c <= to) || (c >= to && c <= from);
    }
    *at += *at < pattern.size;
    return found != negated;
}

/* Steps over one element of the pattern that is not a star. */
static bool element_matches(struct bytes pattern, size_t *at, unsigned char c)
{
    const char first = pattern.data[*at];
    if (first != '?' && first != '[')
        return next_literal(pattern, at) == c;
    ++*at;
    return first == '?' || class_matches(pattern, at, c);
}

/* Only the last star need ever be retried: an earlier one can gain nothing by taking more. */
bool glob_matches(struct bytes pattern, struct bytes text)
{
    size_t at = 0;
    size_t after_star = SIZE_MAX;
    size_t star_end = 0;
    for (size_t i = 0; i < text.size;) {
        if (at < pattern.size && pattern.data[at] == '*') {
            after_star = ++at;
            star_end = i;
        } else if (at < pattern.size &&
                   element_matches(pattern, &at, (unsigned char)text.data[i])) {
            i++;
        } else if (after_star != SIZE_MAX) {
            at = after_star;
            i = ++star_end;
        } else {
            return false;
        }
    }
    while (at < pattern.size && pattern.data[at] == '*')
        at++;
    return at == pattern.size;
}
