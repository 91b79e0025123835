/* The marker is a symbolic link whose target is the id, which makes it whole or absent. */
#include "server/fleet/marker.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "server/util/files.h"
#include "server/util/log.h"
#include "server/util/numbers.h"
#include "server/util/spool.h"

enum { ID_TEXT_SIZE = 24 };

static const char *path_of(const struct settings *settings, char path[static PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/fleet-%s", settings->dir, settings->fleet_name);
    return path;
}

uint64_t marker_read(const struct settings *settings)
{
    char text[ID_TEXT_SIZE], path[PATH_MAX];
    const ssize_t size =
        settings->dir[0] != '\0' ? readlink(path_of(settings, path), text, sizeof text) : 0;
    uint64_t fleet_id = 0;
    return size > 0 && parse_u64((struct bytes){text, (size_t)size}, &fleet_id) ? fleet_id : 0;
}

void marker_write(const struct settings *settings, uint64_t fleet_id)
{
    const char *const dir = settings->dir;
    if (dir[0] == '\0')
        return;
    char text[ID_TEXT_SIZE], draft[PATH_MAX], path[PATH_MAX];
    snprintf(text, sizeof text, "%" PRIu64, fleet_id);
    snprintf(draft, sizeof draft, "%s/" SPOOL_FILE_PREFIX "%016" PRIx64, dir, random_u64());
    path_of(settings, path);
    if (symlink(text, draft) != 0 || rename(draft, path) != 0 || directory_sync(dir) != STATUS_OK)
        log_message(LOG_WARNING,
                    "cannot write %s: %s; after a restart this node could not tell that the "
                    "engine had lost the log",
                    path, strerror(errno));
}
