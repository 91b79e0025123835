/* The marker is a symbolic link whose target is the id, which makes it whole or absent. */
#include "server/fleet/marker.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/store/directory.h"
#include "server/util/log.h"
#include "server/util/numbers.h"

enum { ID_TEXT_SIZE = 24 };

static struct file_path path_of(const struct settings *settings)
{
    struct file_path path;
    snprintf(path.text, sizeof path.text, "%s/fleet-%s", settings->dir, settings->fleet_name);
    return path;
}

uint64_t marker_read(const struct settings *settings)
{
    char text[ID_TEXT_SIZE];
    const ssize_t size =
        settings->dir[0] != '\0' ? readlink(path_of(settings).text, text, sizeof text) : 0;
    uint64_t fleet_id = 0;
    return size > 0 && parse_u64((struct bytes){text, (size_t)size}, &fleet_id) ? fleet_id : 0;
}

void marker_write(const struct settings *settings, uint64_t fleet_id)
{
    const char *const dir = settings->dir;
    if (dir[0] == '\0')
        return;
    char text[ID_TEXT_SIZE];
    snprintf(text, sizeof text, "%" PRIu64, fleet_id);
    const struct file_path draft =
        directory_path(dir, (struct file_name){FILE_TEMPORARY, random_u64()});
    const struct file_path path = path_of(settings);
    if (symlink(text, draft.text) != 0 || rename(draft.text, path.text) != 0 ||
        directory_sync(dir) != STATUS_OK)
        log_message(LOG_WARNING,
                    "cannot write %s: %s; after a restart this node could not tell that the "
                    "engine had lost the log",
                    path.text, strerror(errno));
}

struct move {
    struct file_path to;
    int failure; /* The errno of the last. */
};

static void move_file(void *context, const char *dir, struct file_name name)
{
    struct move *const move = context;
    if (name.kind != FILE_TEMPORARY &&
        rename(directory_path(dir, name).text, directory_path(move->to.text, name).text) != 0)
        move->failure = errno;
}

void marker_retire_store(const struct settings *settings, uint64_t fleet_id)
{
    const char *const dir = settings->dir;
    struct move move = {0};
    snprintf(move.to.text, sizeof move.to.text, "%s/seeded-%" PRIu64, dir, fleet_id);
    if (mkdir(move.to.text, 0750) != 0 || directory_list(dir, move_file, &move) != STATUS_OK ||
        directory_sync(move.to.text) != STATUS_OK || directory_sync(dir) != STATUS_OK)
        move.failure = errno;
    if (move.failure == 0)
        log_message(LOG_NOTICE, "moved the files that seeded the fleet to %s", move.to.text);
    else
        log_message(LOG_WARNING,
                    "cannot move the files that seeded the fleet to %s: %s; remove them before "
                    "this node next starts",
                    move.to.text, strerror(move.failure));
}
