#include "server/sources/postgres/halt.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "server/util/clock.h"

bool halt_init(struct halt *halt)
{
    *halt = (struct halt){.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .mutex = PTHREAD_MUTEX_INITIALIZER};
    return halt->fd >= 0;
}

void halt_fini(struct halt *halt)
{
    if (halt->fd >= 0)
        close(halt->fd);
}

void halt_raise(struct halt *halt, const struct error *cause)
{
    pthread_mutex_lock(&halt->mutex);
    if (!halt->is_raised) {
        halt->cause = *cause;
        halt->is_raised = true;
        eventfd_write(halt->fd, 1);
    }
    pthread_mutex_unlock(&halt->mutex);
}

struct error halt_reset(struct halt *halt)
{
    pthread_mutex_lock(&halt->mutex);
    const struct error cause = halt->cause;
    halt->is_raised = false;
    eventfd_read(halt->fd, &(eventfd_t){0});
    pthread_mutex_unlock(&halt->mutex);
    return cause;
}

bool halt_wait(const struct halt *halt, int fd, uint64_t until_ns, struct error *error)
{
    struct pollfd watched[] = {{halt->fd, POLLIN}, {fd, POLLIN}};
    const uint64_t left_ns = until_ns - min_u64(until_ns, clock_steady_ns());
    const struct timespec left = {(time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S)};
    ppoll(watched, COUNT_OF(watched), &left, NULL);
    return !halt->is_raised || succeeded(STATUS_CANCELLED, error);
}
