/* libpq, which is loaded on first use. Private to catalog/postgres/. */
#ifndef NL_CATALOG_POSTGRES_LIBPQ_H
#define NL_CATALOG_POSTGRES_LIBPQ_H

#include <libpq-fe.h>

#include "base/error.h"

/* clang-format off */
#define NL_LIBPQ_FUNCTIONS(EACH)                                                                      \
    EACH(backendPID) EACH(clear) EACH(connectdbParams) EACH(conninfoFree) EACH(conninfoParse)         \
    EACH(consumeInput) EACH(enterPipelineMode) EACH(errorMessage) EACH(finish)                        \
    EACH(freemem) EACH(getResult) EACH(getisnull) EACH(getlength) EACH(getvalue) EACH(nfields)        \
    EACH(notifies) EACH(ntuples) EACH(pipelineSync) EACH(resultErrorField) EACH(resultStatus)         \
    EACH(sendQueryParams) EACH(setNoticeProcessor) EACH(socket) EACH(status)
/* clang-format on */

#define NL_LIBPQ_MEMBER(name) __typeof__(PQ##name) *(name);

typedef struct nl_libpq {
    NL_LIBPQ_FUNCTIONS(NL_LIBPQ_MEMBER)
} nl_libpq;

/* Good once nl_libpq_load() has succeeded. */
extern nl_libpq nl_pq;

nilas_status nl_libpq_load(nilas_error *err);

#endif
