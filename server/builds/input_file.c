#include "server/builds/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/util/log.h"

static bool cannot_read(struct bytes name, const char *cause, struct problem *problem)
{
    return FAIL(problem, "cannot read %s: %s", printable(name).text, cause);
}

/* The first look keeps devices from being opened at all; the second is the one that counts. */
static bool open_regular(int dir_fd, const char *path, bool follow, struct bytes name,
                         struct input_file *file, struct problem *problem)
{
    *file = (struct input_file){.fd = -1};
    struct stat *const about = &file->as_opened;
    bool ok = fstatat(dir_fd, path, about, follow ? 0 : AT_SYMLINK_NOFOLLOW) == 0;
    if (ok && S_ISREG(about->st_mode)) {
        file->fd = openat(dir_fd, path,
                          O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (follow ? 0 : O_NOFOLLOW));
        file->name = file->fd >= 0 ? strndup(name.data, name.size) : NULL;
        ok = file->name != NULL && fstat(file->fd, about) == 0;
    }
    if (ok && S_ISREG(about->st_mode))
        return true;
    cannot_read(name, ok ? "it is not a regular file" : strerror(errno), problem);
    input_file_close(file);
    return false;
}

bool input_file_open(const char *path, struct input_file *file, struct problem *problem)
{
    return open_regular(AT_FDCWD, path, true, bytes_of(path), file, problem);
}

/* Resolves `path` into `resolved`, and returns the part below `root`, or NULL if it has none. */
static char *resolve_inside(const char *root, struct bytes path, char resolved[static PATH_MAX])
{
    if (path.size == 0 || path.size >= PATH_MAX || memchr(path.data, '\0', path.size) != NULL)
        return NULL;
    char joined[2 * PATH_MAX + 1];
    snprintf(joined, sizeof joined, "%s/%.*s", path.data[0] == '/' ? "" : root, (int)path.size,
             path.data);
    const size_t root_size = strcmp(root, "/") == 0 ? 0 : strlen(root);
    const bool inside = realpath(joined, resolved) != NULL &&
                        strncmp(resolved, root, root_size) == 0 && resolved[root_size] == '/';
    return inside ? resolved + root_size + 1 : NULL;
}

/* A resolved path has no links, so the walk down it follows none: one put in its way meanwhile
 * makes it fail, and cannot lead it out. */
bool input_file_open_inside(const char *dir, struct bytes path, struct input_file *file,
                            struct problem *problem)
{
    char root[PATH_MAX];
    char resolved[PATH_MAX];
    if (realpath(dir, root) == NULL)
        return FAIL(problem, "cannot use import-dir: %s", strerror(errno));
    char *rest = resolve_inside(root, path, resolved);
    if (rest == NULL)
        return cannot_read(path, "no such file inside import-dir (links may not lead out of it)",
                           problem);

    int dir_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char *slash; dir_fd >= 0 && (slash = strchr(rest, '/')) != NULL; rest = slash + 1) {
        *slash = '\0';
        const int parent_fd = dir_fd;
        dir_fd = openat(parent_fd, rest, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        close(parent_fd);
    }
    if (dir_fd < 0)
        return cannot_read(path, strerror(errno), problem);
    const bool opened = open_regular(dir_fd, rest, false, path, file, problem);
    close(dir_fd);
    return opened;
}

void input_file_close(struct input_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    free(file->name);
    file->fd = -1;
    file->name = NULL;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Not by the time of the last change of status, which a rename over the file also sets. */
bool input_file_check_unchanged(const struct input_file *file, struct problem *problem)
{
    struct stat now;
    return (fstat(file->fd, &now) == 0 && now.st_size == file->as_opened.st_size &&
            same_time(now.st_mtim, file->as_opened.st_mtim)) ||
           cannot_read(bytes_of(file->name), "it changed while it was being read", problem);
}

bool input_file_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           same_time(a->st_mtim, b->st_mtim) && same_time(a->st_ctim, b->st_ctim);
}
