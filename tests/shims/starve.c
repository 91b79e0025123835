/* Fails one allocation. TEST_STARVE_FILE names a file that holds a counter, shared with the test:
 * each allocation takes one from it while it is positive, and the one that takes the last fails. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static _Atomic int64_t *countdown;
/* The default model calls into the sanitizers, which may not be ready yet. */
static _Thread_local bool spared __attribute__((tls_model("initial-exec")));

static void *(*next_malloc)(size_t);
static void *(*next_calloc)(size_t, size_t);
static void *(*next_realloc)(void *, size_t);
static int (*next_posix_memalign)(void **, size_t, size_t);

/* The first allocations come before any constructor, and before any second thread. */
static bool must_fail(void)
{
    if (next_malloc == NULL) {
        *(void **)&next_malloc = dlsym(RTLD_NEXT, "malloc");
        *(void **)&next_calloc = dlsym(RTLD_NEXT, "calloc");
        *(void **)&next_realloc = dlsym(RTLD_NEXT, "realloc");
        *(void **)&next_posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    }
    if (spared || countdown == NULL || *countdown <= 0 || --*countdown != 0)
        return false;
    errno = ENOMEM;
    return true;
}

__attribute__((constructor)) static void share_countdown(void)
{
    const char *const path = getenv("TEST_STARVE_FILE");
    const int fd = path != NULL ? open(path, O_RDWR) : -1;
    void *const shared = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    countdown = shared;
    close(fd);
}

void *malloc(size_t size)
{
    return must_fail() ? NULL : next_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return must_fail() ? NULL : next_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return must_fail() ? NULL : next_realloc(ptr, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    return must_fail() ? ENOMEM : next_posix_memalign(memptr, alignment, size);
}

/* The sanitizers call this as each thread starts, and abort if it cannot allocate. */
int pthread_getattr_np(pthread_t th, pthread_attr_t *attr)
{
    int (*next)(pthread_t, pthread_attr_t *);
    spared = true;
    *(void **)&next = dlsym(RTLD_NEXT, "pthread_getattr_np");
    const int error = next(th, attr);
    spared = false;
    return error;
}
