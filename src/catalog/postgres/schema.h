/* The tables and functions of the schema `nilas`. Private to catalog/postgres/. Any change to what they mean
 * needs a new version. */
#ifndef NL_CATALOG_POSTGRES_SCHEMA_H
#define NL_CATALOG_POSTGRES_SCHEMA_H

#include "catalog/postgres/connections.h"

#define NL_SCHEMA_VERSION 1
/* A process that is behind by more keys than this drops what it has cached. */
#define NL_SCHEMA_MAX_NEWS 5000

/* NILAS_NOT_FOUND if the database has no such schema, unless `create`. NILAS_UNSUPPORTED if it is newer. */
nilas_status nl_schema_open(nl_sql *sql, bool create, nilas_error *err);
nilas_status nl_schema_check_version(const nl_sql *sql, uint64_t version, nilas_error *err);

#endif
