/* The rows that differ between two versions of a table with a key, for people to read. */
#ifndef NL_OPS_REVIEW_PAIRED_ROWS_H
#define NL_OPS_REVIEW_PAIRED_ROWS_H

#include "iceberg/changes/changes.h"

/* As nl_changes_open(), but all columns are text, and a deleted and an inserted row with one key become one
 * "update", whose changed cells read "old -> new". `key` lists columns of `to`. */
nilas_status nl_paired_rows_open(nl_ctx *ctx, nl_version from, nl_version to, const nl_field *key,
                                 nl_stream **out, nilas_error *err);
/* The same pairs, as two structs "old" and "new", of which one is null unless the row was updated. With no
 * `key`, none is. */
nilas_status nl_row_pairs_open(nl_ctx *ctx, nl_version from, nl_version to, const nl_field *key,
                               nl_stream **out, nilas_error *err);

#endif
