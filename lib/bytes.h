/* A borrowed run of bytes: an item, a key, an argument. Never terminated, and may hold NULs. */
#ifndef LIB_BYTES_H
#define LIB_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

struct bytes {
    const char *data;
    size_t size;
};

static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

/* Keys and command names are short, and are compared for every request. Two fixed-size comparisons
 * that overlap compile to a few instructions, where a call of memcmp showed in the profile. */
static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    const size_t size = a.size;
    if (size != b.size)
        return false;
    if (a.data == b.data)
        return true;
    if (size >= 8 && size <= 16)
        return memcmp(a.data, b.data, 8) == 0 &&
               memcmp(a.data + size - 8, b.data + size - 8, 8) == 0;
    if (size >= 4 && size < 8)
        return memcmp(a.data, b.data, 4) == 0 &&
               memcmp(a.data + size - 4, b.data + size - 4, 4) == 0;
    return size == 0 || memcmp(a.data, b.data, size) == 0;
}

/* Whether `bytes` spells the ASCII `word`, in any letter case. */
static inline bool bytes_is(struct bytes bytes, const char *word)
{
    return bytes.size == strlen(word) && strncasecmp(bytes.data, word, bytes.size) == 0;
}

#endif
