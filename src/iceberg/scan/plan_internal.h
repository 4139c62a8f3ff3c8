/* The steps of planning, which scans, deltas and changes put together in their own ways. */
#ifndef NL_ICEBERG_SCAN_PLAN_INTERNAL_H
#define NL_ICEBERG_SCAN_PLAN_INTERNAL_H

#include "base/map.h"
#include "iceberg/scan/plan.h"

typedef NL_VEC(const nl_plan_file *) nl_plan_files;

/* Finds the delete files that reach a data file. Starts as {0}; several threads may look up at once. */
typedef struct nl_delete_index {
    nl_map by_file;      /* Identity of a data file -> nl_plan_files. */
    nl_map by_partition; /* Partition key -> nl_plan_files. */
    nl_plan_files global;
    nl_map groups;
    bool has_keys;
} nl_delete_index;

/* Sets the `group` of `file`, which must outlive the index. False when memory ran out. */
bool nl_delete_index_add(nl_delete_index *index, nl_plan_file *file);
/* Replaces the contents of `out`. `scratch` is working space. */
nilas_status nl_delete_index_find(const nl_delete_index *index, const nl_plan_file *data, nl_buf *scratch,
                                  nl_plan_files *out, nilas_error *err);
void nl_delete_index_free(nl_delete_index *index);

/* With no tasks. NULL when memory ran out. */
nl_plan *nl_plan_new(const nl_metadata *metadata, const nl_expr *filter);
/* For the files of the manifests that are added next. False when memory ran out. */
bool nl_plan_add_heirs(nl_plan *plan, const nl_heirs *heirs);
/* Adds a task for each live data file in `manifests` that the filter may match, with the delete files in
 * `manifests` that reach it. Unless `added_by` is NULL, only files that this snapshot added count. */
nilas_status nl_plan_add_manifests(nl_ctx *ctx, nl_plan *plan, const nl_manifest *manifests, size_t count,
                                   const nl_snapshot *added_by, nilas_error *err);
/* Adds a copy of a task of `owner`, which `plan` then holds. */
bool nl_plan_add(nl_plan *plan, const nl_plan *owner, const nl_task *task);
/* Moves `rows` into the plan, also on failure, when it returns NULL. */
const nl_bitmap *nl_plan_keep_rows(nl_plan *plan, nl_bitmap *rows);
/* Puts the tasks into table order. */
void nl_plan_sort(nl_plan *plan);
/* One Parquet file as a table, whose field ids are those that nl_field_assign_ids() gives its schema. */
nilas_status nl_plan_of_parquet(const char *location, int64_t rows, const nl_expr *filter, nl_plan **out,
                                nilas_error *err);

#endif
