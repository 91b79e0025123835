#include "server/sources/postgres/libpq.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

struct libpq pq;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool is_loaded;

static bool load(void)
{
#define LIBPQ_SYMBOL(name) {"PQ" #name, &pq.name},
    static const struct {
        const char *name;
        void *pointer;
    } symbols[] = {LIBPQ_FUNCTIONS(LIBPQ_SYMBOL)};

    void *const library = dlopen("libpq.so.5", RTLD_NOW);
    for (size_t i = 0; library != NULL && i < COUNT_OF(symbols); i++) {
        const void *const address = dlsym(library, symbols[i].name);
        if (address == NULL)
            return false;
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    return library != NULL;
}

bool libpq_load(struct error *error)
{
    pthread_mutex_lock(&mutex);
    is_loaded = is_loaded || load();
    const bool ok = is_loaded;
    pthread_mutex_unlock(&mutex);
    return ok || FAIL(error, "following needs libpq (Debian's package libpq5): %s", dlerror());
}
