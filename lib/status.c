#include "lib/status.h"

#include <string.h>

const char *status_text(enum status status)
{
    static const char *const texts[] = {
        [STATUS_OK] = "success",
        [STATUS_NOMEM] = "not enough memory",
        [STATUS_RANGE] = "a parameter is out of range",
        [STATUS_UNSUPPORTED] = "this kind of filter does not support that",
        [STATUS_UNSOLVABLE] = "the build found no solution",
        [STATUS_CANCELLED] = "cancelled",
        [STATUS_IO] = "input/output error",
        [STATUS_FOREIGN] = "not in a format that Tamis knows",
        [STATUS_NEWER] = "written in a newer format version than this Tamis reads",
        [STATUS_TRUNCATED] = "the data is cut short",
        [STATUS_CORRUPT] = "the data is damaged",
        [STATUS_MISSING] = "no such key",
        [STATUS_EXISTS] = "the key exists",
        [STATUS_WRONG_TYPE] = "the key holds another type of filter",
        [STATUS_DECLINED] = "the condition does not hold",
        [STATUS_REHASH] = "the filter was replaced meanwhile",
        [STATUS_LOADING] = "still loading",
        [STATUS_STALE] = "out of touch with the fleet",
        [STATUS_SUSPECT] = "the fleet has lost writes that this filter may have had",
        [STATUS_UNCERTAIN] = "the fleet did not confirm the change, which may or may not be made",
        [STATUS_EXPIRED] = "left idle for too long",
    };
    return status_errno(status) != 0 ? strerror(status_errno(status)) : texts[status];
}
