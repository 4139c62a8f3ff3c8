/* Changes of type that Iceberg has no promotion for, made by putting a new column in the old one's place:
 *
 *   - a column that holds no value takes any type, and no file is touched;
 *   - a column of whole numbers takes a type with fractions, and the table's rows are written again.
 *
 * Earlier snapshots keep the old column. Only columns and members of structs can change. */
#ifndef NL_OPS_ROWS_RETYPE_H
#define NL_OPS_ROWS_RETYPE_H

#include "ops/rows/load.h"
#include "ops/rows/steps.h"

/* Sets NL_UNTYPED_PROPERTY for the table's fields above `last_id` that have no type in `columns`. */
nilas_status nl_retype_mark(nl_steps *steps, const nl_field *columns, int32_t last_id, nilas_error *err);

/* What lets an input choose the types of a table's untyped columns. Starts as {0}. */
typedef struct nl_retype_offer {
    nl_ctx *ctx;
    const nl_metadata *table;
    nl_field *schema;
} nl_retype_offer;

/* Sets `table`, `is_empty` and its argument in `reading`. The caller frees offer->schema. */
nilas_status nl_retype_offer_to(nl_retype_offer *offer, nl_ctx *ctx, const nl_metadata *table,
                                const nl_load_options *options, nl_input_options *reading, nilas_error *err);

/* Changes the columns of *table, which is `name` in `txn`, that `rows` need changed, and replaces *table. In
 * a dry run only *table changes. `chosen` says that the types of `rows` were chosen with the table in view.
 * To be sure of the need it may drain `rows`: then *out_rows, which the caller closes, gives them again. */
nilas_status nl_retype_for(nl_txn *txn, const char *name, nl_stream *rows, bool chosen,
                           const nl_load_options *options, nl_metadata **table, nl_stream **out_rows,
                           nilas_error *err);

/* Where `updates` move a table branch to a snapshot from before a column took fractions, writes that
 * snapshot's rows again, and appends the updates for that. `base` may be NULL. */
nilas_status nl_retype_moved_branches(nl_ctx *ctx, const nl_metadata *base, nl_writes *writes,
                                      json_t *updates, nilas_error *err);

#endif
