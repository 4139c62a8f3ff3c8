/* Planning a scan: from a snapshot and a filter to the data files to read, each with the delete files that
 * reach it. Only manifests are read, on all cores. */
#ifndef NL_ICEBERG_SCAN_PLAN_H
#define NL_ICEBERG_SCAN_PLAN_H

#include "expr/expr.h"
#include "formats/roaring.h"
#include "iceberg/manifest/manifest.h"

/* A file that lacks the column `id` may have its values in the column of whole numbers `old_id`. */
typedef struct nl_heir {
    int32_t id;
    int32_t old_id;
} nl_heir;

typedef NL_VEC(nl_heir) nl_heirs;

/* A live data or delete file. */
typedef struct nl_plan_file {
    nl_data_file entry;          /* A data file's has no metrics. */
    const char *location;        /* Where it lies now. */
    nl_view identity;            /* nl_metadata_identity() of its path. */
    const nl_metadata *metadata; /* That listed it. */
    const void *group; /* Shared by the equality delete files of one version, partition and set of columns. */
    const nl_heirs *heirs; /* May be NULL. */
} nl_plan_file;

typedef struct nl_task {
    const nl_plan_file *data;
    const nl_plan_file *const *deletes; /* A deletion vector, if there is one, hides position delete files. */
    size_t delete_count;
    bool all_match;        /* Metadata proves that the filter is true for every row. */
    const nl_bitmap *rows; /* Only these positions are wanted; NULL for all. */
} nl_task;

/* Immutable and counted; it holds its metadata, its filter and all that its tasks point to. */
typedef struct nl_plan {
    nl_metadata *metadata;
    nl_expr *filter;
    nl_task *tasks; /* In table order: by data sequence number, then by identity as bytes. */
    size_t task_count;
    /* The live delete files of the partitions that were not pruned, also those that reach no data file. */
    const nl_plan_file **delete_files;
    size_t delete_file_count;
    /* Private. */
    atomic_int holders;
    struct nl_plan_store *store;
} nl_plan;

/* `snapshot` is one of `metadata`, or NULL for a table with no rows. `filter` may be NULL; it may be bound
 * to any schema that the table has had. */
nilas_status nl_plan_scan(nl_ctx *ctx, const nl_metadata *metadata, const nl_snapshot *snapshot,
                          const nl_expr *filter, nl_plan **out, nilas_error *err);
nl_plan *nl_plan_retain(const nl_plan *plan);
void nl_plan_release(nl_plan *plan);

/* How many tasks to run at once, if each reads some small files of the plan. */
int nl_plan_io_threads(const nl_ctx *ctx, const nl_plan *plan);

#endif
