/* Rows from one column chunk. Private to formats/parquet/.
 *
 * They come as a chain: the top-level column, with only the child that leads to this leaf, and so on down.
 * In a chain a map is a list and a variant is a struct. */
#ifndef NL_FORMATS_PARQUET_LEAF_H
#define NL_FORMATS_PARQUET_LEAF_H

#include "formats/parquet/footer.h"

typedef struct nl_pq_leaf nl_pq_leaf;

/* For a group that has rows. `loaded` is as for nl_pq_pages_start(). */
nilas_status nl_pq_leaf_open(const nl_parquet_reader *reader, size_t group, const nl_pq_node *node,
                             const nl_pq_span *loaded, nl_pq_leaf **out, nilas_error *err);
/* The next `rows` rows, which the group must still have; fewer, but at least one, once they take
 * `max_bytes`. With the last row it checks that the chunk holds no more. */
nilas_status nl_pq_leaf_read(nl_pq_leaf *leaf, size_t rows, size_t max_bytes, nl_column **out,
                             nilas_error *err);
void nl_pq_leaf_close(nl_pq_leaf *leaf);

#endif
