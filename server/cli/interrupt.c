#include "server/cli/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "server/cli/messages.h"

struct waits waits = {.input_fd = -1};
static volatile sig_atomic_t caught;

static void on_signal(int number)
{
    const int cause = errno;
    caught = number;
    struct client *const clients[] = {waits.server, waits.source};
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        if (clients[i] != NULL)
            client_interrupt(clients[i]);
    }
    /* EINTR alone would miss a read that is just about to begin. */
    const int nothing = waits.input_fd >= 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    if (nothing >= 0) {
        dup2(nothing, waits.input_fd);
        close(nothing);
    }
    if (waits.child > 0)
        kill(waits.child, SIGTERM);
    errno = cause;
}

void interrupt_watch(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN) /* As by nohup. */
            sigaction(numbers[i], &action, NULL);
    }
}

bool interrupted(void)
{
    return caught != 0;
}

void interrupt_reraise(void)
{
    if (caught != 0)
        raise(caught);
}

bool may_go_on(bool ok, const struct error *error)
{
    return !interrupted() && went_well(ok, error);
}
