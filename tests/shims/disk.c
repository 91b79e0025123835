/* Makes the disk under the directory $DISK_DIR misbehave.
 *
 *   DISK_FAIL_AT=n       Its nth write, sync, rename or link fails. Half of a failed write lands,
 *                        and a file whose sync failed never again becomes durable.
 *   DISK_CUT_AT=n        The process is killed in place of the nth.
 *   DISK_DURABLE=dir     Keeps there what a power cut would leave: each file as of its last sync,
 *                        named by its inode, and in "names" the directory as of its last sync.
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

enum { LOW_BYTES = 512 * 1024 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* Guards the two below. */
static long n_operations;
static ino_t spoiled_inode;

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
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (sendfile(out, hold(path), NULL, (size_t)facts.st_size) < 0)
            abort();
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
    const bool fails = must_fail("sync");
    const struct stat facts = facts_of(fd);
    const char *const durable = getenv("DISK_DURABLE");
    pthread_mutex_lock(&mutex);
    if (fails && S_ISREG(facts.st_mode) && dup(fd) >= 0)
        spoiled_inode = facts.st_ino;
    if (!fails && durable != NULL && facts.st_ino != spoiled_inode)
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
    if (!must_fail("write"))
        return NEXT(write)(fd, buf, n);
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
