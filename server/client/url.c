#include "server/client/url.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/util/numbers.h"

#define ESCAPE_ADVICE " (in a password, write / as %2F and ? as %3F)"

static const char *const SCHEMES[] = {
    [URL_TCP] = "redis://", [URL_TLS] = "rediss://", [URL_UNIX] = "unix://"};

/* Takes what precedes `at`, a place in the text or NULL for its end, and drops the byte there. */
static struct bytes take_until(struct bytes *text, const char *at)
{
    const struct bytes taken = {text->data, at != NULL ? (size_t)(at - text->data) : text->size};
    const size_t n_dropped = taken.size + (at != NULL);
    *text = (struct bytes){text->data + n_dropped, text->size - n_dropped};
    return taken;
}

static struct bytes take(struct bytes *text, char separator)
{
    return take_until(text, memchr(text->data, separator, text->size));
}

static bool unescape(struct bytes text, char *out, size_t capacity, const char *too_long,
                     struct error *error)
{
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (c == '%') {
            if (i + 2 >= text.size || !isxdigit((unsigned char)text.data[i + 1]) ||
                !isxdigit((unsigned char)text.data[i + 2]))
                return FAIL(error, "%s",
                            "a % must be followed by two hex digits (write % itself as %25)");
            c = (char)strtol((const char[]){text.data[i + 1], text.data[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        if (c == '\0')
            return FAIL(error, "%s", "it may not hold %00");
        if (size + 1 == capacity)
            return FAIL(error, "%s", too_long);
        out[size++] = c;
    }
    out[size] = '\0';
    return true;
}

static bool parse_number(struct bytes text, uint32_t max, uint32_t *number)
{
    uint64_t value = 0;
    const bool fits = parse_u64(text, &value) && value <= max;
    *number = (uint32_t)value;
    return fits;
}

static bool parse_db(struct bytes text, struct url *url, struct error *error)
{
    url->names_db = true;
    return parse_number(text, INT32_MAX, &url->db) ||
           FAIL(error, "%s", "the database must be a number" ESCAPE_ADVICE);
}

/* Takes the credentials off the front, if there are any. A lone word is a password. */
static bool parse_credentials(struct bytes *text, struct url *url, struct error *error)
{
    struct bytes rest = *text;
    const struct bytes authority = take(&rest, '/');
    const char *const at = memrchr(authority.data, '@', authority.size);
    if (at == NULL)
        return true;

    struct bytes password = take_until(text, at);
    const bool names_user = memchr(password.data, ':', password.size) != NULL;
    return (!names_user || unescape(take(&password, ':'), url->user, sizeof url->user,
                                    "the user name is longer than 255 bytes", error)) &&
           unescape(password, url->password, sizeof url->password,
                    "the password is longer than 1023 bytes", error);
}

static bool parse_address(struct bytes text, struct url *url, struct error *error)
{
    struct bytes port = take(&text, '/');
    struct bytes host;
    if (port.size > 0 && port.data[0] == '[') {
        take(&port, '[');
        const char *const bracket = memchr(port.data, ']', port.size);
        host = take_until(&port, bracket);
        if (bracket == NULL || take(&port, ':').size > 0)
            return FAIL(error, "an IPv6 address is written as in redis://[::1]:6390");
    } else {
        host = take(&port, ':');
        if (memchr(port.data, ':', port.size) != NULL)
            return FAIL(error, "an IPv6 address goes in brackets, as in redis://[::1]:6390");
    }
    if (host.size == 0)
        return FAIL(error, "%s", "it names no host" ESCAPE_ADVICE);

    uint32_t number = url->port;
    if (port.size > 0 && (!parse_number(port, UINT16_MAX, &number) || number == 0))
        return FAIL(error, "%s", "the port must be a number from 1 to 65535" ESCAPE_ADVICE);
    url->port = (uint16_t)number;

    return (text.size == 0 || parse_db(text, url, error)) &&
           unescape(host, url->host, sizeof url->host, "the host is longer than 255 bytes", error);
}

static bool parse_parameter(struct bytes value, struct url *url, struct error *error)
{
    const struct bytes name = take(&value, '=');
    if (bytes_is(name, "db"))
        return parse_db(value, url, error);

    char *const file = bytes_is(name, "cacert") ? url->cacert
                       : bytes_is(name, "cert") ? url->cert
                       : bytes_is(name, "key")  ? url->key
                                                : NULL;
    if (file == NULL)
        return FAIL(error, "%s", "the parameters are cacert, cert, key and db" ESCAPE_ADVICE);
    if (url->scheme != URL_TLS)
        return FAIL(error, "cacert, cert and key go with rediss://");
    if (value.size == 0)
        return FAIL(error, "cacert, cert and key each take the name of a file");
    return unescape(value, file, sizeof url->cert, "a file's name is longer than 1023 bytes",
                    error);
}

bool url_parse(const char *text, uint16_t default_port, struct url *url, struct error *error)
{
    size_t scheme = 0;
    while (strncasecmp(text, SCHEMES[scheme], strlen(SCHEMES[scheme])) != 0) {
        if (++scheme == COUNT_OF(SCHEMES))
            return FAIL(error, "it must begin with redis://, rediss:// or unix://");
    }
    *url = (struct url){.scheme = (enum url_scheme)scheme, .port = default_port};

    struct bytes query = bytes_of(text + strlen(SCHEMES[scheme]));
    struct bytes place = take(&query, '?');
    if (!parse_credentials(&place, url, error))
        return false;
    if (scheme == URL_UNIX && place.size == 0)
        return FAIL(error, "it names no socket");
    bool ok = scheme == URL_UNIX ? unescape(place, url->path, sizeof url->path,
                                            "the path of a Unix socket is at most 107 bytes", error)
                                 : parse_address(place, url, error);
    while (ok && query.size > 0)
        ok = parse_parameter(take(&query, '&'), url, error);
    return ok;
}

struct url_label url_label(const struct url *url)
{
    struct url_label label;
    const char *const scheme = SCHEMES[url->scheme];
    const bool ipv6 = strchr(url->host, ':') != NULL;
    const int size = url->scheme == URL_UNIX
                         ? snprintf(label.text, sizeof label.text, "%s%s", scheme, url->path)
                         : snprintf(label.text, sizeof label.text, "%s%s%s%s:%u", scheme,
                                    ipv6 ? "[" : "", url->host, ipv6 ? "]" : "", url->port);
    if (url->db != 0)
        snprintf(label.text + size, sizeof label.text - (size_t)size, "%s%u",
                 url->scheme == URL_UNIX ? "?db=" : "/", url->db);
    return label;
}
