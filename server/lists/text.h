/* Small things that every format does with text. */
#ifndef SERVER_LISTS_TEXT_H
#define SERVER_LISTS_TEXT_H

#include "lib/bytes.h"

static inline bool list_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline struct bytes list_after(struct bytes text, size_t size)
{
    return (struct bytes){text.data + size, text.size - size};
}

static inline struct bytes list_trim(struct bytes text)
{
    while (text.size > 0 && list_is_blank(text.data[text.size - 1]))
        text.size--;
    while (text.size > 0 && list_is_blank(text.data[0]))
        text = list_after(text, 1);
    return text;
}

/* Only a raw line still has the CR of a CRLF. */
static inline struct bytes list_without_cr(struct bytes text)
{
    return (struct bytes){text.data,
                          text.size - (text.size > 0 && text.data[text.size - 1] == '\r')};
}

static inline bool list_starts_with(struct bytes text, struct bytes prefix)
{
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

static inline bool list_holds(struct bytes text, const char *part)
{
    return text.size > 0 && memmem(text.data, text.size, part, strlen(part)) != NULL;
}

/* The text before the first `stop`, or all of it. */
static inline struct bytes list_until(struct bytes text, char stop)
{
    const char *const found = text.size > 0 ? memchr(text.data, stop, text.size) : NULL;
    return found != NULL ? (struct bytes){text.data, (size_t)(found - text.data)} : text;
}

/* How many of the text's first bytes are among `set`. */
static inline size_t list_span(struct bytes text, const char *set)
{
    size_t size = 0;
    while (size < text.size && text.data[size] != '\0' && strchr(set, text.data[size]) != NULL)
        size++;
    return size;
}

/* How much of the text a message shows: some 60 bytes, cut between characters. */
static inline int list_shown_size(struct bytes text)
{
    size_t size = text.size < 60 ? text.size : 60;
    while (size > 0 && size < text.size && (text.data[size] & 0xc0) == 0x80)
        size--;
    return (int)size;
}

#endif
