#include "server/fleet/server_info.h"

#include <stdlib.h>

#include "lib/base.h"

/* A section begins with its heading, so a line feed comes before every field. */
struct bytes server_info_field(const char *info, const char *name)
{
    const size_t size = strlen(name);
    for (const char *at = info; (at = strchr(at, '\n')) != NULL;) {
        at++;
        if (strncmp(at, name, size) == 0 && at[size] == ':')
            return (struct bytes){at + size + 1, strcspn(at + size + 1, "\r\n")};
    }
    return bytes_of("");
}

static uint64_t number(const char *info, const char *name)
{
    return strtoull(server_info_field(info, name).data, NULL, 10);
}

bool server_info_is_older(const char *info, unsigned major, unsigned minor)
{
    char *end = NULL;
    const uint64_t found = strtoull(server_info_field(info, "redis_version").data, &end, 10);
    return *end == '.' && (found != major ? found < major : strtoull(end + 1, NULL, 10) < minor);
}

bool server_info_is_cluster(const char *info)
{
    return bytes_is(server_info_field(info, "redis_mode"), "cluster") ||
           bytes_is(server_info_field(info, "server_mode"), "cluster");
}

/* A replica's line is like slave0:ip=10.0.0.2,port=6379,state=online,offset=1234,lag=0. */
struct replication server_info_replication(const char *replication, const char *stats)
{
    static const char online[] = ",state=online,offset=";
    struct replication found = {
        .is_master = bytes_is(server_info_field(replication, "role"), "master"),
        .offset = number(replication, "master_repl_offset"),
        .least_offset = UINT64_MAX,
        .n_departures = number(stats, "sync_full") + number(stats, "sync_partial_ok") -
                        number(replication, "connected_slaves"),
    };
    for (const char *at = replication; (at = strstr(at, online)) != NULL;) {
        at += strlen(online);
        const uint64_t offset = strtoull(at, NULL, 10);
        found.n_online++;
        if (offset > 0) {
            found.n_counted++;
            found.least_offset = min_u64(found.least_offset, offset);
        }
    }
    return found;
}
