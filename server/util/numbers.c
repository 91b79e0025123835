#include "server/util/numbers.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <sys/random.h>

bool parse_u64(struct bytes text, uint64_t *out)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        const unsigned digit = (unsigned)(unsigned char)text.data[i] - '0';
        if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
    }
    if (text.size > 0)
        *out = value;
    return text.size > 0;
}

bool parse_i64(struct bytes text, int64_t *out)
{
    const bool negative = text.size > 0 && text.data[0] == '-';
    uint64_t magnitude = 0;
    if (!parse_u64((struct bytes){text.data + negative, text.size - negative}, &magnitude) ||
        magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *out = (int64_t)(negative ? -magnitude : magnitude);
    return true;
}

bool parse_double(struct bytes text, double *out)
{
    char terminated[128] = {0};
    if (text.size == 0 || text.size >= sizeof terminated || isspace((unsigned char)text.data[0]))
        return false;
    memcpy(terminated, text.data, text.size);
    char *end = NULL;
    const double value = strtod(terminated, &end);
    if (end != terminated + text.size || !isfinite(value))
        return false;
    *out = value;
    return true;
}

bool parse_size(struct bytes text, uint64_t *out)
{
    static const struct {
        const char *name;
        uint64_t size;
    } units[] = {{"", 1},        {"b", 1},    {"k", 1000},       {"kb", KIB},
                 {"m", 1000000}, {"mb", MIB}, {"g", 1000000000}, {"gb", GIB}};

    size_t n_digits = 0;
    while (n_digits < text.size && isdigit((unsigned char)text.data[n_digits]))
        n_digits++;
    uint64_t count = 0;
    if (!parse_u64((struct bytes){text.data, n_digits}, &count))
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (bytes_is((struct bytes){text.data + n_digits, text.size - n_digits}, units[i].name))
            return !__builtin_mul_overflow(count, units[i].size, out);
    }
    return false;
}

uint64_t random_u64(void)
{
    uint64_t value = 0;
    /* A request this small is never cut short or interrupted. */
    if (getrandom(&value, sizeof value, 0) != sizeof value)
        abort();
    return value;
}
