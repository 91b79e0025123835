/* The latest commands that took long. Any thread may call. */
#ifndef SERVER_COMMANDS_SLOWLOG_H
#define SERVER_COMMANDS_SLOWLOG_H

#include "server/commands/clients.h"

struct slowlog {
    pthread_mutex_t mutex; /* Guards the rest. */
    struct link records;   /* Oldest first. */
    size_t n_records;
    uint64_t next_id;
};

void slowlog_init(struct slowlog *slowlog);

/* Long and many arguments are cut short. Keeps at most `max_records`. */
void slowlog_add(struct slowlog *slowlog, const struct session *session,
                 const struct request *request, uint64_t duration_us, size_t max_records);
void slowlog_trim(struct slowlog *slowlog, size_t max_records);
size_t slowlog_length(struct slowlog *slowlog);

/* An array of the latest `count` records, newest first. */
void slowlog_reply(struct slowlog *slowlog, size_t count, struct reply *reply);

#endif
