/* The latest commands that took long. Any thread may call. */
#ifndef SERVER_COMMANDS_SLOWLOG_H
#define SERVER_COMMANDS_SLOWLOG_H

#include "server/commands/clients.h"

struct slowlog {
    pthread_mutex_t mutex;    /* Guards the rest. */
    struct link records;      /* Oldest first. */
    _Atomic size_t n_records; /* It may be read without the mutex. */
    uint64_t next_id;
};

void slowlog_init(struct slowlog *slowlog);

/* Long and many arguments are cut short. Keeps at most `max_records`. */
void slowlog_add(struct slowlog *slowlog, const struct session *session,
                 const struct request *request, uint64_t duration_us, size_t max_records);
void slowlog_trim(struct slowlog *slowlog, size_t max_records);

/* An array of the latest `count` records, newest first. */
void slowlog_reply(struct slowlog *slowlog, size_t count, struct reply *reply);

#endif
