/* How every fallible call in Tamis ends. */
#ifndef LIB_STATUS_H
#define LIB_STATUS_H

#include <stdbool.h>

enum status {
    STATUS_OK,
    STATUS_NOMEM,       /* The memory budget, or the system, refused an allocation. */
    STATUS_RANGE,       /* A size, rate or other parameter is out of range. */
    STATUS_UNSUPPORTED, /* This kind of filter has no such operation. */
    STATUS_UNSOLVABLE,  /* An Xor build used up its attempts. */
    STATUS_CANCELLED,
    STATUS_FOREIGN, /* The bytes are not in the expected format at all. */
    STATUS_NEWER,   /* The bytes are in a later version of the format. */
    STATUS_TRUNCATED,
    STATUS_CORRUPT,
    STATUS_MISSING,    /* No such key. */
    STATUS_EXISTS,     /* The key is taken. */
    STATUS_WRONG_TYPE, /* The key holds another family of filter. */
    STATUS_DECLINED,   /* A condition attached to the request does not hold. */
    STATUS_REHASH,     /* The hashes were made for a filter that has since been replaced. */
    STATUS_LOADING,    /* The data has not all arrived. */
    STATUS_STALE,      /* The node is out of touch with its fleet. */
    STATUS_SUSPECT,    /* The filter may lack writes that its fleet has lost. */
    STATUS_UNCERTAIN,  /* A change was sent to the fleet, and what became of it is not known. */
    STATUS_EXPIRED,    /* An upload or a transfer was left idle for too long. */

    /* The disk or the network failed. The statuses after this one also hold the errno of a system
     * call, so test for any of them with status_is_io. */
    STATUS_IO,
    STATUS_LAST_IO = STATUS_IO + 4095,
};

/* The status of a failed system call. */
static inline enum status status_of_errno(int number)
{
    return STATUS_IO + (unsigned)number;
}

static inline bool status_is_io(enum status status)
{
    return status >= STATUS_IO;
}

/* What status_of_errno was given, or 0 for any other status. */
static inline int status_errno(enum status status)
{
    return status_is_io(status) ? (int)(status - STATUS_IO) : 0;
}

/* A static phrase, to follow a colon. For a failed system call it is the system's own. */
const char *status_text(enum status status);

#endif
