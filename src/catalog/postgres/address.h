/* The URL of a database, which may hold a password. Only libpq is given all of it. */
#ifndef NL_CATALOG_POSTGRES_ADDRESS_H
#define NL_CATALOG_POSTGRES_ADDRESS_H

#include "base/error.h"

/* `location` may be NULL. */
bool nl_is_postgres_url(const char *location);
/* NILAS_INVALID if what would be taken for a new folder is libpq's or JDBC's other way to name a database. */
nilas_status nl_postgres_refuse_lookalike(const char *location, nilas_error *err);
/* Its user, host, port and database as a URL for messages, for free(). A failure shows no part of `url`. */
nilas_status nl_postgres_name(const char *url, char **out, nilas_error *err);

#endif
