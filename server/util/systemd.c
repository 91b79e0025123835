/* The protocol is one datagram. libsystemd would add four libraries to every server for it. */
#include "server/util/systemd.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/util/log.h"

/* Returns 0 or an errno. A name that begins with @ is in the abstract namespace. */
static int send_datagram(const char *name, const char *text)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t name_size = strlen(name);
    if (name_size >= sizeof address.sun_path)
        return ENAMETOOLONG;
    memcpy(address.sun_path, name, name_size + 1);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    const socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + name_size);

    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    const long n_sent = TEMP_FAILURE_RETRY(
        sendto(fd, text, strlen(text), MSG_NOSIGNAL, (struct sockaddr *)&address, size));
    const int cause = n_sent < 0 ? errno : 0;
    close(fd);
    return cause;
}

void systemd_notify(const char *assignments)
{
    const char *const name = getenv("NOTIFY_SOCKET");
    const int cause = name != NULL && name[0] != '\0' ? send_datagram(name, assignments) : 0;
    if (cause != 0)
        log_message(LOG_WARNING, "cannot notify systemd at %s: %s", name, strerror(cause));
}
