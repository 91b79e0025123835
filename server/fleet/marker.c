/* The fleet's id is the target of a symbolic link, which makes it whole or absent. */
#include "server/fleet/marker.h"

#include <errno.h>
#include <fcntl.h>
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

static void warn(const char *path, enum status status)
{
    log_message(LOG_WARNING,
                "cannot write %s: %s; after a restart this node could not tell that the engine had "
                "lost writes",
                path, status_text(status));
}

void marker_init(struct marker *marker, const struct settings *settings)
{
    *marker = (struct marker){settings, -1};
}

void marker_fini(struct marker *marker)
{
    if (marker->acknowledged_fd >= 0)
        close(marker->acknowledged_fd);
    marker->acknowledged_fd = -1;
}

uint64_t marker_read(struct marker *marker, struct term_position *acknowledged)
{
    const struct settings *const settings = marker->settings;
    if (settings->dir[0] == '\0')
        return 0;
    char text[ID_TEXT_SIZE], path[PATH_MAX];
    snprintf(path, sizeof path, "%s/acknowledged-%s", settings->dir, settings->fleet_name);
    marker->acknowledged_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0640);
    struct term_position stored;
    if (marker->acknowledged_fd < 0)
        warn(path, status_of_errno(errno));
    else if (pread(marker->acknowledged_fd, &stored, sizeof stored, 0) == sizeof stored)
        *acknowledged = stored;

    const ssize_t size = readlink(path_of(settings, path), text, sizeof text);
    uint64_t fleet_id = 0;
    return size > 0 && parse_u64((struct bytes){text, (size_t)size}, &fleet_id) ? fleet_id : 0;
}

void marker_write_acknowledged(struct marker *marker, struct term_position entry)
{
    if (marker->acknowledged_fd < 0 ||
        pwrite(marker->acknowledged_fd, &entry, sizeof entry, 0) == sizeof entry)
        return;
    warn(marker->settings->dir, status_of_errno(errno));
    marker_fini(marker);
}

void marker_write_fleet(const struct marker *marker, uint64_t fleet_id)
{
    const struct settings *const settings = marker->settings;
    const char *const dir = settings->dir;
    if (dir[0] == '\0')
        return;
    char text[ID_TEXT_SIZE], draft[PATH_MAX], path[PATH_MAX];
    snprintf(text, sizeof text, "%" PRIu64, fleet_id);
    snprintf(draft, sizeof draft, "%s/" SPOOL_FILE_PREFIX "%016" PRIx64, dir, random_u64());
    path_of(settings, path);
    const enum status status = symlink(text, draft) == 0 && rename(draft, path) == 0
                                   ? directory_sync(dir)
                                   : status_of_errno(errno);
    if (status != STATUS_OK)
        warn(path, status);
}
