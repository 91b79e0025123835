/* The signal that ends all the threads of one connection to a database, and the waits that it cuts
 * short. Any thread may raise it, and the first cause is kept. */
#ifndef SERVER_SOURCES_POSTGRES_HALT_H
#define SERVER_SOURCES_POSTGRES_HALT_H

#include <pthread.h>
#include <stdatomic.h>

#include "server/util/error.h"

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

struct halt {
    int fd; /* An eventfd, readable while the signal is raised. */
    _Atomic bool is_raised;
    pthread_mutex_t mutex; /* Guards the cause. */
    struct error cause;
};

MUST_CHECK bool halt_init(struct halt *halt);
void halt_fini(struct halt *halt);

void halt_raise(struct halt *halt, const struct error *cause);

/* Lowers the signal, and returns its cause. */
struct error halt_reset(struct halt *halt);

/* Waits until `fd`, which may be -1, is readable or the steady clock reaches `until_ns`. It fails
 * with STATUS_CANCELLED if the signal is raised. */
MUST_CHECK bool halt_wait(const struct halt *halt, int fd, uint64_t until_ns, struct error *error);

#endif
