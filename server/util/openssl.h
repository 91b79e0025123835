#ifndef SERVER_UTIL_OPENSSL_H
#define SERVER_UTIL_OPENSSL_H

#include <openssl/err.h>
#include <string.h>

/* The first cause in this thread's queue of OpenSSL errors, as a static text. Empties the queue. */
static inline const char *openssl_reason(void)
{
    const unsigned long error = ERR_peek_error();
    ERR_clear_error();
    const char *const reason = ERR_GET_LIB(error) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(error))
                                                                 : ERR_reason_error_string(error);
    return reason != NULL ? reason : "unknown error";
}

#endif
