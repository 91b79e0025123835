/* A path is first opened with O_PATH, as a handle which cannot wait on a FIFO or wake a device. The
 * checks and the real opening all go through that handle, so the path cannot be switched between
 * them. */
#include "server/loads/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/util/log.h"

static bool cannot_read(struct bytes name, const char *cause, struct error *error)
{
    return FAIL(error, "cannot read %s: %s", printable(name).text, cause);
}

static bool cannot_open(struct bytes name, struct error *error)
{
    return succeeded(status_of_errno(errno), error) ||
           FAIL_WHILE(error, "cannot read %s", printable(name).text);
}

struct handle_path {
    char text[32];
};

static struct handle_path path_of_handle(int handle)
{
    struct handle_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", handle);
    return path;
}

static bool open_regular(int handle, struct bytes name, const struct list_options *list,
                         struct input_file *file, struct error *error)
{
    *file = (struct input_file){0};
    if (fstat(handle, &file->as_opened) != 0)
        return cannot_open(name, error);
    if (!S_ISREG(file->as_opened.st_mode))
        return cannot_read(name, "it is not a regular file", error);
    file->stream = fopen(path_of_handle(handle).text, "re");
    file->name = file->stream != NULL ? strndup(name.data, name.size) : NULL;
    file->list = file->name != NULL ? list_options_copy(list) : NULL;
    if (file->list != NULL)
        return true;
    cannot_open(name, error);
    input_file_close(file);
    return false;
}

bool input_file_open(const char *path, const struct list_options *list, struct input_file *file,
                     struct error *error)
{
    const int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return cannot_open(bytes_of(path), error);
    const bool opened = open_regular(handle, bytes_of(path), list, file, error);
    close(handle);
    return opened;
}

/* Returns -1 if the path names nothing. */
static int open_handle_from(const char *root, struct bytes path)
{
    if (path.size == 0 || path.size >= PATH_MAX || memchr(path.data, '\0', path.size) != NULL)
        return -1;
    char joined[2 * PATH_MAX + 1];
    snprintf(joined, sizeof joined, "%s/%.*s", path.data[0] == '/' ? "" : root, (int)path.size,
             path.data);
    return open(joined, O_PATH | O_CLOEXEC);
}

static bool lies_inside(int handle, const char *root)
{
    char place[PATH_MAX];
    const ssize_t size = readlink(path_of_handle(handle).text, place, sizeof place);
    const size_t root_size = strcmp(root, "/") == 0 ? 0 : strlen(root);
    return size > (ssize_t)root_size && memcmp(place, root, root_size) == 0 &&
           place[root_size] == '/';
}

bool input_file_open_inside(const char *dir, struct bytes path, const struct list_options *list,
                            struct input_file *file, struct error *error)
{
    char root[PATH_MAX];
    if (realpath(dir, root) == NULL)
        return FAIL(error, "cannot use import-dir: %s", strerror(errno));
    const int handle = open_handle_from(root, path);
    const bool opened =
        handle >= 0 && lies_inside(handle, root)
            ? open_regular(handle, path, list, file, error)
            : cannot_read(path, "no such file inside import-dir (links may not lead out of it)",
                          error);
    if (handle >= 0)
        close(handle);
    return opened;
}

void input_file_close(struct input_file *file)
{
    if (file->stream != NULL)
        fclose(file->stream);
    free(file->name);
    free(file->list);
    *file = (struct input_file){0};
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* It does not compare st_ctim, since a rename over the file sets that too. */
bool input_file_check_unchanged(const struct input_file *file, struct error *error)
{
    struct stat now;
    return (fstat(fileno(file->stream), &now) == 0 && now.st_size == file->as_opened.st_size &&
            same_time(now.st_mtim, file->as_opened.st_mtim)) ||
           cannot_read(bytes_of(file->name), "it changed while it was being read", error);
}

bool input_file_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           same_time(a->st_mtim, b->st_mtim) && same_time(a->st_ctim, b->st_ctim);
}
