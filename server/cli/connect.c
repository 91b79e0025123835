#include "server/cli/connect.h"

#include <stdlib.h>

#include "server/cli/messages.h"
#include "server/config/sources.h"

static bool parse(const char *origin, const char *text, uint16_t default_port, struct url *url)
{
    struct error error;
    return url_parse(text, default_port, url, &error) || COMPLAIN("%s: %s", origin, error.text);
}

static bool copy(char *out, size_t room, struct bytes text, const char *variable)
{
    if (text.size >= room)
        return COMPLAIN("%s is longer than %zu bytes", variable, room - 1);
    memcpy(out, text.data, text.size);
    out[text.size] = '\0';
    return true;
}

#define COPY(field, text, variable) copy((field), sizeof(field), (text), (variable))

/* The first address of `bind`, or loopback where that stands for all addresses. */
static struct bytes reachable_address(const char *bind)
{
    bind += strspn(bind, " -"); /* As in redis.conf, a dash marks an address as optional. */
    const struct bytes first = {bind, strcspn(bind, " ")};
    if (first.size == 0 || bytes_is(first, "0.0.0.0") || bytes_is(first, "*"))
        return bytes_of("127.0.0.1");
    return bytes_is(first, "::") || bytes_is(first, "::*") ? bytes_of("::1") : first;
}

static bool url_of(const struct settings *settings, struct url *url)
{
    *url = (struct url){.scheme = URL_TCP, .port = (uint16_t)settings->port};
    if (!COPY(url->password, bytes_of(settings->requirepass), "TAMIS_REQUIREPASS") ||
        !COPY(url->host, reachable_address(settings->bind), "TAMIS_BIND"))
        return false;
    if (settings->port != 0)
        return true;
    if (settings->unixsocket[0] != '\0') {
        url->scheme = URL_UNIX;
        return COPY(url->path, bytes_of(settings->unixsocket), "TAMIS_UNIXSOCKET");
    }
    if (settings->tls_port == 0)
        return COMPLAIN("TAMIS_PORT is 0, and there is no TAMIS_UNIXSOCKET, TAMIS_TLS_PORT, "
                        "TAMIS_URL or --url to say where the server is");
    url->scheme = URL_TLS;
    url->port = (uint16_t)settings->tls_port;
    url->is_pinned = true; /* Its certificate bears the name that others know it by. */
    if (!COPY(url->cacert, bytes_of(settings->tls_cert_file), "TAMIS_TLS_CERT_FILE"))
        return false;
    if (settings->tls_ca_cert_file[0] == '\0')
        return true;
    /* This server asks for a certificate, and the only one at hand is its own. */
    return COPY(url->cert, bytes_of(settings->tls_cert_file), "TAMIS_TLS_CERT_FILE") &&
           COPY(url->key, bytes_of(settings->tls_key_file), "TAMIS_TLS_KEY_FILE");
}

bool locate_server(const char *url_flag, struct url *url)
{
    if (url_flag != NULL)
        return parse("--url", url_flag, URL_TAMIS_PORT, url);
    const char *const variable = getenv("TAMIS_URL");
    if (variable != NULL && variable[0] != '\0')
        return parse("TAMIS_URL", variable, URL_TAMIS_PORT, url);

    struct settings settings;
    struct error error;
    const bool found =
        settings_init(&settings, &error) && settings_read_environment(&settings, &error)
            ? url_of(&settings, url)
            : COMPLAIN("%s", error.text);
    settings_fini(&settings);
    return found;
}

bool locate_source(const char *from_flag, struct url *url)
{
    return parse("--from", from_flag, URL_REDIS_PORT, url);
}

struct client *connect_within(const struct url *url, unsigned timeout_ms)
{
    struct error error = {"not enough memory or descriptors for a connection"};
    struct client *const client = client_create();
    if (went_well(client != NULL && client_connect(client, url, timeout_ms, &error), &error))
        return client;
    client_destroy(client);
    return NULL;
}

struct client *connect_to(const struct url *url, unsigned reply_timeout_ms)
{
    struct client *const client = connect_within(url, CONNECT_TIMEOUT_MS);
    if (client != NULL)
        client_set_timeout(client, reply_timeout_ms);
    return client;
}
