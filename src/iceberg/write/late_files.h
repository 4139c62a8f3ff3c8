/* Data files that were written before a column changed its type, and are committed after that. The column has
 * a new field id by then, so their values in it would read as null. Both of these are NILAS_CONFLICT then. */
#ifndef NL_ICEBERG_WRITE_LATE_FILES_H
#define NL_ICEBERG_WRITE_LATE_FILES_H

#include "iceberg/manifest/manifest.h"

/* Whether any column of `table` has changed in that way. It reads no file. */
bool nl_may_have_late_files(const nl_metadata *table);
/* Of files that are about to be added to `table`. It opens those that have no metrics of such a column. */
nilas_status nl_refuse_late_files(nl_ctx *ctx, const nl_metadata *table, const nl_data_files *files,
                                  nilas_error *err);
/* Of the files that one of its snapshots adds. */
nilas_status nl_refuse_late_snapshot(nl_ctx *ctx, const nl_metadata *table, const nl_snapshot *snapshot,
                                     nilas_error *err);

#endif
