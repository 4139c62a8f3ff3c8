/* The rows that differ between any two snapshots of a table. It is the difference of their live data and
 * delete files, so neither need be an ancestor of the other; manifests that both share are skipped.
 *
 * Taking the deleted rows from the first snapshot and adding the inserted ones gives the second, as
 * multisets. A `replace` snapshot changes no rows: where history links the two snapshots, its files are
 * not read. */
#ifndef NL_ICEBERG_CHANGES_CHANGES_H
#define NL_ICEBERG_CHANGES_CHANGES_H

#include "iceberg/scan/scan.h"

/* Which `replace` snapshots to step over. */
typedef enum nl_skip_replace {
    NL_SKIP_ALL,
    NL_SKIP_ORDERED, /* Only those marked `nilas.order-kept`. */
    NL_SKIP_NONE     /* So tasks name only files that are live at one of the two ends. */
} nl_skip_replace;

static inline bool nl_may_skip(nl_skip_replace step, const nl_snapshot *snapshot)
{
    return snapshot->operation == NL_OP_REPLACE &&
           (step == NL_SKIP_ALL ||
            (step == NL_SKIP_ORDERED && nl_snapshot_says(snapshot, "nilas.order-kept", "true")));
}

typedef struct nl_changes_options {
    /* The columns in which rows are compared. NULL is nl_changes_schema() of the current schema of `to`. */
    const nl_field *schema;
    const nl_expr *filter; /* Only rows for which it is true count, on either side. May be NULL. */
    /* Rows that are equal in `schema` on both sides, such as those that a copy-on-write rewrite carried
     * over, cancel out, at the cost of reading both sides once more. This keeps them instead: their place
     * in table order may have changed. So it does the rows of a file whose sequence number changed. */
    bool keep_carried;
    nl_skip_replace step;
    nl_scan_stats *stats; /* What is read is added. May be NULL. */
    bool has_limit;       /* For nl_changes_open(). */
    int64_t limit;
    /* A column that took fractions between the two ends is one with its heir, whose type it is read in. See
     * iceberg/spec/retyped.h. Always so in nl_changes_open(). */
    bool joins_retyped;
} nl_changes_options;

/* Scan each plan with nl_scan_open(), with any columns. With `keep_carried`, a task with no `rows` is a whole
 * file that the other side lacks. If `rewrites` > 0, tasks may name files that were live only between the two
 * snapshots, and a row may be in both plans because it came and went. */
typedef struct nl_changes {
    nl_plan *deleted;
    nl_plan *inserted;
    size_t rewrites; /* How many `replace` snapshots were stepped over. */
} nl_changes;

/* The two ends may come from different metadata of one table, as after a catalog reset. Needs the manifests
 * of both snapshots, and the data files whose rows changed. */
nilas_status nl_changes_plan(nl_ctx *ctx, nl_version from, nl_version to, const nl_changes_options *options,
                             nl_changes *out, nilas_error *err);
/* Releases the plans and leaves {0}. */
void nl_changes_free(nl_changes *changes);

/* A copy of `schema`, widened and made optional where the rows of `from` need it. A column gives way to
 * its heir in `from`. The caller frees *out. */
nilas_status nl_changes_schema(const nl_field *schema, nl_version from, nl_field **out, nilas_error *err);

/* Plans and streams: the columns of options->schema, then `_change`, which is "delete" for all the first
 * rows and "insert" for the rest. `options` may be NULL. */
nilas_status nl_changes_open(nl_ctx *ctx, nl_version from, nl_version to, const nl_changes_options *options,
                             nl_stream **out, nilas_error *err);

#endif
