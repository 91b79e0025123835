/* The server's state, as reported to systemd for a service of Type=notify. */
#ifndef SERVER_UTIL_SYSTEMD_H
#define SERVER_UTIL_SYSTEMD_H

/* Sends assignments such as "READY=1", one to a line, as sd_notify(3) describes. It does nothing
 * unless NOTIFY_SOCKET is set, and logs a failure. */
void systemd_notify(const char *assignments);

#endif
