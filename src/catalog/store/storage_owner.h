/* Storage apart from the warehouse's folder does not travel with a copy of that folder. Two catalogs over one
 * storage would each collect the other's files, so the storage records the one that may write to it. */
#ifndef NL_CATALOG_STORE_STORAGE_OWNER_H
#define NL_CATALOG_STORE_STORAGE_OWNER_H

#include "catalog/store/handle.h"

#define NL_OWNER_FILE "nilas-owner.json"

/* A small JSON file with a "format-version". *out is NULL when there is none; release it after a failure too.
 */
nilas_status nl_marker_load(nl_ctx *ctx, const char *location, json_t **out, nilas_error *err);
/* The owner record of `storage`, in the same way. */
nilas_status nl_owner_load(nl_ctx *ctx, const char *storage, json_t **out, nilas_error *err);
/* Fails unless `storage` holds no tables and has no owner. */
nilas_status nl_owner_check_free(nl_ctx *ctx, const char *storage, nilas_error *err);
/* Names as owner the warehouse in `folder`, whose catalog is `db` if that is shared, and else is now in
 * `state_folder`. */
nilas_status nl_owner_record(nl_ctx *ctx, const char *storage, const char *uuid, const char *folder,
                             const nl_db *db, const char *state_folder, uint64_t epoch, nilas_error *err);
/* For a warehouse that holds its own tables. */
nilas_status nl_owner_forget(nl_ctx *ctx, const char *storage, nilas_error *err);
/* NILAS_INVALID unless this catalog may write to its storage. Unless `afresh`, an earlier yes stands. */
nilas_status nl_owner_check(nl_ctx *ctx, nl_catalog *catalog, bool afresh, nilas_error *err);

#endif
