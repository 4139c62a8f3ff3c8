/* The column chunks of a write that failed part of the way, for a second try at the same rows in which some
 * columns differ. That try copies the others, and does not look at their values.
 *
 * Give the same remains to the writer of each file in turn (nl_parquet_options). The files are local. */
#ifndef NL_FORMATS_PARQUET_REMAINS_H
#define NL_FORMATS_PARQUET_REMAINS_H

#include "formats/parquet/writer.h"

/* A try with more files than this leaves nothing, since each is held open. Neither does one whose chunks take
 * an eighth of the memory budget to describe. */
#define NL_MAX_REMAINING_FILES 256

/* NULL when memory ran out. */
nl_parquet_remains *nl_parquet_remains_new(nl_ctx *ctx);
/* After the failure, and before the files are removed. */
void nl_parquet_remains_hold(nl_parquet_remains *remains);
/* Before each try. Returns how many rows the one before has left. */
uint64_t nl_parquet_remains_turn(nl_parquet_remains *remains);
/* Has the writers copy a top-level column, in those rows. False if there was none of that name and type. */
bool nl_parquet_remains_take(nl_parquet_remains *remains, const nl_field *column);
/* How many more rows the row group at hand takes, before which a file cannot end. 0 once nothing is left to
 * copy, or if `remains` is NULL. */
size_t nl_parquet_remains_due(const nl_parquet_remains *remains);
void nl_parquet_remains_free(nl_parquet_remains *remains);

/* The rest is for the writer. */

struct nl_pq_encoded;
typedef struct nl_pq_old_group nl_pq_old_group;

void nl_pq_remains_note_file(nl_parquet_remains *remains, const char *location, const nl_field *schema);
/* Of a group that lies at `offset` in the latest file. */
void nl_pq_remains_note_group(nl_parquet_remains *remains, const struct nl_pq_encoded *chunks, size_t rows,
                              int64_t offset);
/* Counts `rows`, at most those that are due, and returns their old group. */
const nl_pq_old_group *nl_pq_remains_advance(nl_parquet_remains *remains, size_t rows);
/* For each leaf of `schema`, which of the old leaves it is copied from, or -1. */
void nl_pq_remains_pair(const nl_parquet_remains *remains, const nl_field *schema, ptrdiff_t *out);
/* Any thread may call this. */
nilas_status nl_pq_remains_read(const nl_pq_old_group *group, size_t leaf, struct nl_pq_encoded *out,
                                nilas_error *err);

#endif
