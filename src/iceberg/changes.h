/* The rows that differ between any two snapshots of a table. It is the difference of their live data and
 * delete files, so neither need be an ancestor of the other; manifests that both share are skipped.
 *
 * Taking the deleted rows from the first snapshot and adding the inserted ones gives the second, as
 * multisets. A `replace` snapshot changes no rows: where history links the two snapshots, its files are
 * not read. */
#ifndef NL_ICEBERG_CHANGES_H
#define NL_ICEBERG_CHANGES_H

#include "iceberg/scan.h"

/* A snapshot with the metadata that lists it. The two ends may come from different metadata of one table,
 * as after a catalog reset. A NULL snapshot is the empty table. */
typedef struct nl_version {
    const nl_metadata *metadata;
    const nl_snapshot *snapshot;
} nl_version;

typedef struct nl_changes_options {
    /* The columns in which rows are compared, with no metadata columns; NULL is nl_changes_schema(). */
    const nl_field *schema;
    const nl_expr *filter; /* Only rows for which it is true count, on either side. May be NULL. */
    /* Rows that are equal in `schema` on both sides, such as those that a copy-on-write rewrite carried
     * over, cancel out, at the cost of reading both sides once more. This keeps them instead: their place
     * in table order may have changed. */
    bool keep_carried;
    nl_scan_stats *stats; /* What planning itself reads is added. May be NULL. */
} nl_changes_options;

/* Scan each plan with nl_scan_open(), with any columns. Tasks may name files that were live only between the
 * two snapshots, so their place in table order says nothing about the second snapshot if `rewrites` > 0. */
typedef struct nl_changes {
    nl_plan *deleted;
    nl_plan *inserted;
    size_t rewrites;  /* How many `replace` snapshots were stepped over. */
    bool order_moved; /* One of them lacks the mark `nilas.order-kept`. */
} nl_changes;

/* Needs the manifests of both snapshots, and the data files whose rows changed. */
nilas_status nl_changes_plan(nl_ctx *ctx, nl_version from, nl_version to, const nl_changes_options *options,
                             nl_changes *out, nilas_error *err);
/* Releases the plans and leaves {0}. */
void nl_changes_free(nl_changes *changes);

/* A schema that holds the rows of both ends: that of `to` (the current one if it is the current snapshot),
 * widened and made optional where `from` needs it. The caller frees *out. */
nilas_status nl_changes_schema(nl_version from, nl_version to, nl_field **out, nilas_error *err);

/* Plans and streams: the columns of options->schema, then `_change`, which is "delete" for all the first
 * rows and "insert" for the rest. `options` may be NULL. */
nilas_status nl_changes_open(nl_ctx *ctx, nl_version from, nl_version to, const nl_changes_options *options,
                             nl_stream **out, nilas_error *err);

#endif
