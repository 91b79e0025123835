#include "server/metrics/label.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base.h"
#include "lib/hash.h"

/* The length of the well-formed sequence of several bytes at the front, or 0 (RFC 3629). */
static size_t multibyte_size(const unsigned char *at, size_t room)
{
    static const uint32_t lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000}; /* No C1 controls. */
    const size_t size = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc0 || at[0] > 0xf4 || size > room)
        return 0;
    uint32_t code = at[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    return code >= lowest[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

struct key_label key_label(struct bytes key)
{
    struct key_label label = {""};
    char *out = label.text;
    const unsigned char *const bytes = (const unsigned char *)key.data;
    const size_t end = min_u64(key.size, LABEL_MAX_KEY_SIZE);
    for (size_t i = 0; i < end;) {
        const unsigned char byte = bytes[i];
        const size_t size =
            byte >= ' ' && byte <= '~' ? byte != '%' : multibyte_size(bytes + i, end - i);
        if (byte == '"' || byte == '\\')
            *out++ = '\\';
        if (size > 0)
            out = mempcpy(out, bytes + i, size);
        else
            out += snprintf(out, sizeof "%FF", "%%%02X", byte);
        i += max_u64(size, 1);
    }
    if (end < key.size)
        snprintf(out, (size_t)(label.text + sizeof label.text - out), "%%~%016" PRIx64,
                 hash_bytes(0, key.data, key.size));
    return label;
}
