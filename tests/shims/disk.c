/* Makes the disk under the directory $DISK_DIR misbehave.
 *
 *   DISK_FAIL_AT=n       Its nth write, sync, rename or link fails. Half of a failed write lands.
 *   DISK_FAIL_SYNCS=file While that name leads to a file, a sync of it fails, and every later sync.
 *   DISK_HOLD=file       A sync that finds that file adds a byte to it, and waits until it has
 *                        been removed or replaced.
 *   DISK_CUT_AT=n        The process is killed in place of the nth.
 *   DISK_DURABLE=dir     Keeps there what a power cut would leave: each file as of its last sync,
 *                        named by its inode, and in "names" the directory as of its last sync.
 *                        As on Linux, later syncs pass over the sectors that a failed sync lost,
 *                        in any process, until they are written again. "<inode>.lost" marks them.
 *   DISK_FULL=file       While that file exists, no file can grow.
 *   DISK_LOW=file        While that file exists, half a megabyte is said to be free, and no file
 *                        can be written past that size.
 *   DISK_STALL=file      While that file exists, reads wait.
 *   DISK_NO_FALLOCATE=1  The system call is unsupported, as on some file systems. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEXT(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

enum { LOW_BYTES = 512 * 1024, SECTOR = 512 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* Guards it and $DISK_DURABLE. */
static long n_operations;

static bool is_ours(const char *path)
{
    const char *const dir = getenv("DISK_DIR");
    return dir != NULL && strncmp(path, dir, strlen(dir)) == 0;
}

static bool is_our_file(int fd)
{
    char name[32], path[PATH_MAX] = "";
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    return readlink(name, path, sizeof path - 1) > 0 && is_ours(path);
}

static bool is_flagged(const char *variable)
{
    const char *const path = getenv(variable);
    return path != NULL && access(path, F_OK) == 0;
}

static bool is_at(const char *variable, long number)
{
    const char *const value = getenv(variable);
    return value != NULL && strtol(value, NULL, 10) == number;
}

/* Counts an operation. If it is the one that must fail, says so in the log and sets errno. */
static bool must_fail(const char *operation)
{
    pthread_mutex_lock(&mutex);
    const long number = ++n_operations;
    const bool fails = is_at("DISK_FAIL_AT", number), cuts = is_at("DISK_CUT_AT", number);
    if (fails || cuts)
        dprintf(STDERR_FILENO, "disk: struck at a %s\n", operation);
    if (cuts)
        raise(SIGKILL);
    pthread_mutex_unlock(&mutex);
    if (fails)
        errno = EIO;
    return fails;
}

static struct stat facts_of(int fd)
{
    struct stat facts;
    if (fstat(fd, &facts) != 0)
        abort();
    return facts;
}

/* The descriptor is never closed, so that the inode's number is never given to another file. */
static int hold(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Every descriptor comes from open. ThreadSanitizer would not see one from opendir or openat come,
 * and would take it for the one of that number that libuv last closed, also unseen. */
static void list_names(int out)
{
    const char *const dir = getenv("DISK_DIR");
    const int dir_fd = dir != NULL ? open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    DIR *const listing = dir_fd >= 0 ? fdopendir(dir_fd) : NULL;
    if (listing == NULL)
        abort();
    for (const struct dirent *file; (file = readdir(listing)) != NULL;) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", dir, file->d_name);
        const int fd = file->d_name[0] != '.' ? hold(path) : -1;
        if (fd >= 0)
            dprintf(out, "%s %lu\n", file->d_name, (unsigned long)facts_of(fd).st_ino);
    }
    closedir(listing);
}

/* A file in $DISK_DURABLE that belongs to the open file `fd`, or -1. */
static int open_durable(int fd, const char *suffix, int flags)
{
    const char *const durable = getenv("DISK_DURABLE");
    if (durable == NULL)
        return -1;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%lu%s", durable, (unsigned long)facts_of(fd).st_ino, suffix);
    return open(path, flags | O_CLOEXEC, 0600);
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

/* What is past the end of a file, or in no file, reads as zeros. */
static void read_sector(int fd, off_t sector, char data[static SECTOR])
{
    memset(data, 0, SECTOR);
    if (fd >= 0 && NEXT(pread)(fd, data, SECTOR, sector * SECTOR) < 0)
        abort();
}

static void mark_sector(int marks, off_t sector, bool is_lost)
{
    if (marks >= 0 && pwrite(marks, &(char){(char)is_lost}, 1, sector) != 1)
        abort();
}

static int reopen(int fd)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return hold(path);
}

static void lose_unsynced_sectors(int fd)
{
    const int marks = open_durable(fd, ".lost", O_WRONLY | O_CREAT);
    const int disk = open_durable(fd, "", O_RDONLY), cache = reopen(fd);
    for (off_t sector = 0; sector * SECTOR < facts_of(fd).st_size; sector++) {
        char on_disk[SECTOR], in_cache[SECTOR];
        read_sector(disk, sector, on_disk);
        read_sector(cache, sector, in_cache);
        if (memcmp(on_disk, in_cache, SECTOR) != 0)
            mark_sector(marks, sector, true);
    }
    close_if_open(marks);
    close_if_open(disk);
}

/* Puts the disk's old contents back in `out`, which is a copy of the file. */
static void revert_lost_sectors(int fd, int out)
{
    const int marks = open_durable(fd, ".lost", O_RDONLY), disk = open_durable(fd, "", O_RDONLY);
    const off_t size = facts_of(out).st_size;
    char is_lost = 0;
    for (off_t sector = 0; marks >= 0 && read(marks, &is_lost, 1) == 1; sector++) {
        char old[SECTOR];
        read_sector(disk, sector, old);
        if (is_lost && pwrite(out, old, SECTOR, sector * SECTOR) != SECTOR)
            abort();
    }
    if (ftruncate(out, size) != 0)
        abort();
    close_if_open(marks);
    close_if_open(disk);
}

static void make_sectors_dirty(int fd, off_t start, off_t end)
{
    pthread_mutex_lock(&mutex);
    const int marks = open_durable(fd, ".lost", O_WRONLY);
    for (off_t sector = start / SECTOR; start < end && sector * SECTOR < end; sector++)
        mark_sector(marks, sector, false);
    close_if_open(marks);
    pthread_mutex_unlock(&mutex);
}

static bool has_disk_failed(int fd)
{
    static _Atomic bool has_failed;
    const char *const path = getenv("DISK_FAIL_SYNCS");
    struct stat named;
    if (path == NULL || stat(path, &named) != 0)
        return false;
    if (named.st_ino == facts_of(fd).st_ino)
        has_failed = true;
    return has_failed;
}

static void wait_while_held(void)
{
    const char *const path = getenv("DISK_HOLD");
    const int fd = path != NULL ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (fd >= 0 && NEXT(write)(fd, "s", 1) == 1) {
        while (facts_of(fd).st_nlink > 0)
            usleep(1000);
    }
    close_if_open(fd);
}

static void make_durable(const char *durable, int fd)
{
    const struct stat facts = facts_of(fd);
    char draft[PATH_MAX], path[PATH_MAX];
    snprintf(draft, sizeof draft, "%s/draft", durable);
    const int out = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (S_ISDIR(facts.st_mode)) {
        list_names(out);
        snprintf(path, sizeof path, "%s/names", durable);
    } else {
        if (sendfile(out, reopen(fd), NULL, (size_t)facts.st_size) < 0)
            abort();
        revert_lost_sectors(fd, out);
        snprintf(path, sizeof path, "%s/%lu", durable, (unsigned long)facts.st_ino);
    }
    if (close(out) != 0 || NEXT(rename)(draft, path) != 0)
        abort();
}

/* The real disk is spared, since the machine is not going to lose power. */
int fsync(int fd)
{
    if (!is_our_file(fd))
        return 0;
    wait_while_held();
    const bool fails = must_fail("sync") || has_disk_failed(fd);
    const char *const durable = getenv("DISK_DURABLE");
    pthread_mutex_lock(&mutex);
    if (fails && durable != NULL && S_ISREG(facts_of(fd).st_mode))
        lose_unsynced_sectors(fd);
    if (!fails && durable != NULL)
        make_durable(durable, fd);
    pthread_mutex_unlock(&mutex);
    errno = EIO;
    return fails ? -1 : 0;
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}

ssize_t write(int fd, const void *buf, size_t n)
{
    if (!is_our_file(fd))
        return NEXT(write)(fd, buf, n);
    const off_t end = lseek(fd, 0, SEEK_CUR) + (off_t)n;
    if ((is_flagged("DISK_FULL") && end > facts_of(fd).st_size) ||
        (is_flagged("DISK_LOW") && end > LOW_BYTES)) {
        errno = ENOSPC;
        return -1;
    }
    if (!must_fail("write")) {
        make_sectors_dirty(fd, end - (off_t)n, end);
        return NEXT(write)(fd, buf, n);
    }
    errno = NEXT(write)(fd, buf, n / 2) >= 0 ? EIO : errno;
    return -1;
}

int rename(const char *old, const char *new)
{
    return is_ours(new) && must_fail("rename") ? -1 : NEXT(rename)(old, new);
}

int link(const char *from, const char *to)
{
    return is_ours(to) && must_fail("link") ? -1 : NEXT(link)(from, to);
}

int posix_fallocate(int fd, off_t offset, off_t len)
{
    return is_our_file(fd) && is_flagged("DISK_FULL") ? ENOSPC
                                                      : NEXT(posix_fallocate)(fd, offset, len);
}

int fstatvfs(int fildes, struct statvfs *buf)
{
    const int result = NEXT(fstatvfs)(fildes, buf);
    if (result == 0 && is_our_file(fildes) && is_flagged("DISK_LOW"))
        buf->f_bavail = LOW_BYTES / buf->f_frsize;
    return result;
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    while (is_our_file(fd) && is_flagged("DISK_STALL"))
        usleep(1000);
    return NEXT(pread)(fd, buf, nbytes, offset);
}

/* The C library makes this system call from within, out of a shim's reach. */
__attribute__((constructor)) static void withhold_fallocate(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {sizeof rules / sizeof rules[0], rules};
    if (getenv("DISK_NO_FALLOCATE") != NULL &&
        (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0))
        abort();
}
