/* The difference between two versions in terms of files, for iceberg/changes/changes.c. */
#ifndef NL_ICEBERG_CHANGES_FILE_DIFF_H
#define NL_ICEBERG_CHANGES_FILE_DIFF_H

#include "iceberg/changes/changes.h"

/* A data file that both versions hold, with different deletes: a task of each one's plan. */
typedef struct nl_task_pair {
    nl_plan *plans[2]; /* Held. */
    size_t tasks[2];
} nl_task_pair;

/* Starts as {0}. Index 0 is the side that rows leave, and 1 the side that they come to. */
typedef struct nl_file_diff {
    nl_plan *plans[2];
    NL_VEC(nl_task_pair) pairs;
    double whole_rows;     /* In the files of `plans`: what reading them would cost. */
    const nl_heirs *heirs; /* Borrowed while ends are added. May be NULL. */
} nl_file_diff;

/* Adds the files that only one of the two holds to `plans`, and notes the pairs. Reads only manifests. */
nilas_status nl_file_diff_add(nl_ctx *ctx, nl_file_diff *diff, const nl_version ends[2],
                              const nl_changes_options *options, nilas_error *err);
/* Reads the deletes of the pairs, and adds a task for the rows that are live on one side only. */
nilas_status nl_file_diff_resolve(nl_ctx *ctx, nl_file_diff *diff, nl_scan_stats *stats, nilas_error *err);
void nl_file_diff_free(nl_file_diff *diff);

/* Gives two plans of the rows that stay when equal rows of the two `plans` cancel out one for one. Each
 * is read in its own schema; the two have the same types. */
nilas_status nl_cancel_rows(nl_ctx *ctx, nl_plan *const plans[2], const nl_field *const schemas[2],
                            nl_scan_stats *stats, nl_plan *out[2], nilas_error *err);

#endif
