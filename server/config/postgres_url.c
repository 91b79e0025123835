#include "server/config/postgres_url.h"

#include <stdio.h>
#include <string.h>

/* Returns the whole URL if it has neither scheme. */
static const char *after_scheme(const char *url)
{
    static const char *const schemes[] = {"postgres://", "postgresql://"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (strncmp(url, schemes[i], strlen(schemes[i])) == 0)
            return url + strlen(schemes[i]);
    }
    return url;
}

bool postgres_url_check(const char *url, struct error *error)
{
    const char *const rest = after_scheme(url);
    if (rest == url)
        return FAIL(error, "the URL to follow must begin with postgres:// or postgresql://");
    const char *const at = strrchr(rest, '@');
    if (at != NULL && at != rest + strcspn(rest, "@/?"))
        return FAIL(error, "in the URL to follow, write @ as %%40, / as %%2F and ? as %%3F where "
                           "they are part of a name or a password");
    return true;
}

struct redacted_url postgres_url_redact(const char *url)
{
    const char *const rest = after_scheme(url);
    const char *const at = strchr(rest, '@');
    const char *const user_end = at != NULL ? rest + strcspn(rest, ":@") : rest;
    const char *const place = at != NULL ? at : rest;
    struct redacted_url redacted;
    snprintf(redacted.text, sizeof redacted.text, "%.*s%.*s", (int)(user_end - url), url,
             (int)strcspn(place, "?"), place);
    return redacted;
}
