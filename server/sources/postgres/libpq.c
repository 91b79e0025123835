#include "server/sources/postgres/libpq.h"

#include <dlfcn.h>
#include <pthread.h>

struct libpq pq;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool is_loaded;

/* ISO C has no conversion from dlsym's result to a function pointer, but POSIX requires one. */
#define LIBPQ_FIND(name) &&(pq.name = __extension__(__typeof__(pq.name)) dlsym(library, "PQ" #name))

static bool load(void)
{
    void *const library = dlopen("libpq.so.5", RTLD_NOW);
    return library != NULL LIBPQ_FUNCTIONS(LIBPQ_FIND);
}

bool libpq_load(struct error *error)
{
    pthread_mutex_lock(&mutex);
    is_loaded = is_loaded || load();
    const bool ok = is_loaded;
    pthread_mutex_unlock(&mutex);
    return ok || FAIL(error, "following needs libpq (Debian's package libpq5): %s", dlerror());
}
