/* A Sentinel URL is taken apart and put together again as plain URLs, one for each server. */
#include "server/fleet/address.h"

#include <stdio.h>

#include "lib/base.h"
#include "lib/bytes.h"

enum { SENTINEL_PORT = 26379, MAX_URL_SIZE = 8192 };

struct parts {
    const char *scheme;
    const char *credentials; /* The master's. */
    const char *db;
    const char *sentinel_user;
    const char *sentinel_password;
    char parameters[MAX_URL_SIZE]; /* Those that any URL takes. */
};

/* What follows `prefix` in `text`, or NULL if it does not begin so. */
static const char *after(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static void sort_parameters(char *query, struct parts *parts)
{
    size_t size = 0;
    for (const char *parameter; (parameter = strsep(&query, "&")) != NULL;) {
        const char *const user = after(parameter, "sentinel-user=");
        const char *const password = after(parameter, "sentinel-password=");
        if (user != NULL)
            parts->sentinel_user = user;
        else if (password != NULL)
            parts->sentinel_password = password;
        else
            size += (size_t)snprintf(parts->parameters + size, sizeof parts->parameters - size,
                                     "%s%s", size > 0 ? "&" : "", parameter);
    }
}

static bool parse_servers(const struct parts *parts, char *hosts, struct engine_address *address,
                          struct error *error)
{
    char url[2 * MAX_URL_SIZE];
    for (const char *host; (host = strsep(&hosts, ",")) != NULL;) {
        if (address->n_sentinels == MAX_SENTINELS)
            return FAIL(error, "it may name at most 9 Sentinels");
        snprintf(url, sizeof url, "%s://%s:%s@%s?%s", parts->scheme, parts->sentinel_user,
                 parts->sentinel_password, host, parts->parameters);
        struct url *const sentinel = &address->sentinels[address->n_sentinels++];
        if (!url_parse(url, SENTINEL_PORT, sentinel, error))
            return false;
        sentinel->db = 0;
        for (const struct url *other = address->sentinels; other < sentinel; other++) {
            if (other->port == sentinel->port && strcmp(other->host, sentinel->host) == 0)
                return FAIL(error, "it lists a Sentinel twice, which would give it two votes");
        }
    }
    snprintf(url, sizeof url, "%s://%s@master/%s?%s", parts->scheme, parts->credentials, parts->db,
             parts->parameters);
    return url_parse(url, URL_REDIS_PORT, &address->server, error);
}

static bool parse_sentinels(const char *scheme, const char *text, struct engine_address *address,
                            struct error *error)
{
    char copy[MAX_URL_SIZE];
    if ((size_t)snprintf(copy, sizeof copy, "%s", text) >= sizeof copy)
        return FAIL(error, "it is longer than 8191 bytes");
    struct parts parts = {scheme, "", "", "", "", ""};
    char *query = copy;
    char *path = strsep(&query, "?");
    char *hosts = strsep(&path, "/");
    const char *const master = strsep(&path, "/");
    if (master == NULL || master[0] == '\0' || strchr(master, '@') != NULL)
        return FAIL(
            error,
            "the master's name must follow the Sentinels, as in redis+sentinel://a,b,c/mymaster "
            "(in a password, write / as %%2F and ? as %%3F)");
    if (strlen(master) >= sizeof address->master_name)
        return FAIL(error, "the master's name is longer than 127 bytes");
    memcpy(address->master_name, master, strlen(master) + 1);

    char *const at = strrchr(hosts, '@');
    if (at != NULL) {
        *at = '\0';
        parts.credentials = hosts;
        hosts = at + 1;
    }
    if (path != NULL)
        parts.db = path;
    sort_parameters(query, &parts);
    if (strchr(parts.sentinel_user, '/') != NULL || strchr(parts.sentinel_password, '/') != NULL)
        return FAIL(error, "in sentinel-user and sentinel-password, write / as %%2F");
    return parse_servers(&parts, hosts, address, error);
}

bool engine_address_parse(const char *text, struct engine_address *address, struct error *error)
{
    *address = (struct engine_address){0};
    const char *const plain = after(text, "redis+sentinel://");
    const char *const secure = after(text, "rediss+sentinel://");
    if (plain != NULL)
        return parse_sentinels("redis", plain, address, error);
    if (secure != NULL)
        return parse_sentinels("rediss", secure, address, error);
    return url_parse(text, URL_REDIS_PORT, &address->server, error);
}

bool endpoint_set(struct endpoint *endpoint, struct bytes host, uint64_t port)
{
    if (host.size >= sizeof endpoint->host || port == 0 || port > UINT16_MAX)
        return false;
    *endpoint = (struct endpoint){.port = (uint16_t)port};
    memcpy(endpoint->host, host.data, host.size);
    return true;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

struct url engine_address_url(const struct engine_address *address, const struct endpoint *endpoint)
{
    struct url url = address->server;
    if (endpoint->port == 0)
        return url;
    if (url.scheme == URL_UNIX)
        url.scheme = URL_TCP;
    if (endpoint->host[0] != '\0')
        memcpy(url.host, endpoint->host, sizeof url.host);
    url.port = endpoint->port;
    return url;
}
