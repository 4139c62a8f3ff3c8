/* Rows from one column chunk. Private to formats/parquet/.
 *
 * They come as a chain: the top-level column, with only the child that leads to this leaf, and so on down.
 * In a chain a map is a list and a variant is a struct. */
#ifndef NL_FORMATS_PARQUET_LEAF_H
#define NL_FORMATS_PARQUET_LEAF_H

#include "formats/parquet/pages.h"
#include "formats/parquet/visit.h"

typedef struct nl_pq_leaf nl_pq_leaf;

/* For a group that has rows. `loaded` is as for nl_pq_pages_start(). */
nilas_status nl_pq_leaf_open(const nl_parquet_reader *reader, size_t group, const nl_pq_node *node,
                             const nl_pq_span *loaded, nl_pq_leaf **out, nilas_error *err);
/* The next `rows` rows, which the group must still have; fewer, but at least one, once they take
 * `max_bytes`. With the last row it checks that the chunk holds no more. */
nilas_status nl_pq_leaf_read(nl_pq_leaf *leaf, size_t rows, size_t max_bytes, nl_column **out,
                             nilas_error *err);
/* Whether all rows to come are in the page that it holds, and would take no more room than that does. */
bool nl_pq_leaf_holds_rest(const nl_pq_leaf *leaf);
void nl_pq_leaf_close(nl_pq_leaf *leaf);

/* Reading some of the rows. Picks must lie in the group, past the rows of earlier calls. */

/* Takes pages from `shelf`, and with `shelves` puts its own there. */
void nl_pq_leaf_share(nl_pq_leaf *leaf, nl_pq_shelf *shelf, bool shelves);
/* As nl_pq_leaf_read(): the picked rows, or the first few of them. */
nilas_status nl_pq_leaf_pick(nl_pq_leaf *leaf, nl_parquet_picks picks, size_t max_bytes, nl_column **out,
                             nilas_error *err);
/* As nl_parquet_cursor_judge(), for a top-level leaf. `judge` is given its column alone. */
nilas_status nl_pq_leaf_judge(nl_pq_leaf *leaf, nl_parquet_picks picks, bool no_nulls, size_t max_bytes,
                              nl_parquet_judge judge, uint8_t *keep, nilas_error *err);
/* Checks that the pages hold as many rows as the group. No checksum covers a page's count, and a wrong one
 * would shift the rows after it. */
nilas_status nl_pq_leaf_finish(nl_pq_leaf *leaf, nilas_error *err);

#endif
