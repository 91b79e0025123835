/* A key, which may be any bytes, as the value of a Prometheus label, which must be UTF-8. */
#ifndef SERVER_METRICS_LABEL_H
#define SERVER_METRICS_LABEL_H

#include "lib/bytes.h"

enum { LABEL_MAX_KEY_SIZE = 128 };

struct key_label {
    char text[(size_t)3 * LABEL_MAX_KEY_SIZE + sizeof "%~0123456789abcdef"];
};

/* What goes between the quotes. Text stays as it is; "%", control characters and bytes that are not
 * UTF-8 become %XX. A longer key than the limit is cut, and ends in "%~" and a hash of it all. */
struct key_label key_label(struct bytes key);

#endif
