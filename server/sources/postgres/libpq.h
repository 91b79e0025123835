/* libpq, loaded when it is first needed. It brings twenty more libraries and 4 MB of memory, which
 * a server that follows nothing should not pay for. */
#ifndef SERVER_SOURCES_POSTGRES_LIBPQ_H
#define SERVER_SOURCES_POSTGRES_LIBPQ_H

#include <postgresql/libpq-fe.h>

#include "server/util/error.h"

/* clang-format off */
#define LIBPQ_FUNCTIONS(X) \
    X(conninfoParse) X(conninfoFree) X(connectdbParams) X(finish) X(status) X(errorMessage) \
    X(serverVersion) X(setNoticeProcessor) X(socket) X(consumeInput) X(isBusy) X(flush) \
    X(sendQuery) X(sendQueryParams) X(sendQueryPrepared) X(getResult) \
    X(resultStatus) X(resultErrorField) X(ntuples) X(getvalue) X(clear) \
    X(getCopyData) X(putCopyData) X(escapeLiteral) X(escapeIdentifier) X(freemem)
/* clang-format on */

/* pq.finish is PQfinish, and so on. They may be called once libpq_load has succeeded. */
extern struct libpq {
#define LIBPQ_DECLARE(name) __typeof__(PQ##name) *(name);
    LIBPQ_FUNCTIONS(LIBPQ_DECLARE)
} pq;

/* Any thread may call it, any number of times. */
MUST_CHECK bool libpq_load(struct error *error);

#endif
