#include "server/cli/replies.h"

#include <stdio.h>

const redisReply *map_field(const redisReply *map, const char *name, int type)
{
    for (size_t i = 0; map != NULL && i + 1 < map->elements; i += 2) {
        const redisReply *const label = map->element[i];
        if (bytes_is((struct bytes){label->str, label->len}, name) &&
            map->element[i + 1]->type == type)
            return map->element[i + 1];
    }
    return NULL;
}

struct bytes info_field(const redisReply *info, const char *name)
{
    char label[64];
    snprintf(label, sizeof label, "\n%s:", name);
    const char *const line = info != NULL ? strstr(info->str, label) : NULL;
    const char *const value = line != NULL ? line + strlen(label) : "";
    return (struct bytes){value, strcspn(value, "\r\n")};
}

bool was_told(const struct client *client, const char *code)
{
    return strncmp(client_refusal(client), code, strlen(code)) == 0;
}
