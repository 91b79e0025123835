#include "tests/server/store_support.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/util/files.h"

/* The shim is not instrumented, so the one beside this program serves every build. */
void launch_on_faulty_disk(struct test_server *server, const char *const flags[],
                           const char *variable, const char *another)
{
    char program[PATH_MAX] = "";
    cr_assert_gt(readlink("/proc/self/exe", program, sizeof program - 1), 0);
    server_launch(server, flags,
                  STRINGS(scratch_text("LD_PRELOAD=%s/shims/disk.so", dirname(program)),
                          scratch_text("DISK_DIR=%s", server->dir), variable, another));
}

const char *path_in(const char *dir, const char *name)
{
    return scratch_text("%s/%s", dir, name);
}

void overwrite(const char *path, struct bytes contents)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || file_write_all(fd, contents.data, contents.size) != STATUS_OK ||
        ftruncate(fd, (off_t)contents.size) != 0 || close(fd) != 0)
        cr_assert_fail("cannot write %s", path);
}

void flip_bit(const char *path, uint64_t bit)
{
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    unsigned char byte = 0;
    const bool was_read = fd >= 0 && pread(fd, &byte, 1, (off_t)(bit / 8)) == 1;
    byte ^= (unsigned char)(1 << bit % 8);
    if (!was_read || pwrite(fd, &byte, 1, (off_t)(bit / 8)) != 1 || close(fd) != 0)
        cr_assert_fail("cannot change %s", path);
}

static void run(const char *const argv[])
{
    if (process_wait(process_start(argv, NULL, NULL)) != 0)
        cr_assert_fail("%s failed", argv[0]);
}

void remove_directory(const char *dir)
{
    run(STRINGS("rm", "-rf", dir));
}

void copy_directory(const char *from, const char *to)
{
    remove_directory(to);
    run(STRINGS("cp", "-R", from, to));
}

struct holdings holdings_of(const char *dir, const char *prefix)
{
    struct holdings holdings = {0};
    DIR *const listing = opendir(dir);
    if (listing == NULL) {
        cr_assert_fail("cannot list %s", dir);
        return holdings;
    }
    for (const struct dirent *file; (file = readdir(listing)) != NULL;) {
        struct stat facts;
        if (strncmp(file->d_name, prefix, strlen(prefix)) == 0 &&
            fstatat(dirfd(listing), file->d_name, &facts, 0) == 0 && S_ISREG(facts.st_mode)) {
            holdings.n_files++;
            holdings.bytes += (uint64_t)facts.st_size;
        }
    }
    closedir(listing);
    return holdings;
}

uint64_t written_size(const char *path)
{
    struct buffer contents = file_contents(path);
    size_t size = contents.size;
    while (size > 0 && contents.data[size - 1] == 0)
        size--;
    buffer_fini(&contents);
    return size;
}
