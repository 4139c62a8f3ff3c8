/* Which leaves a projection needs, and how their chains (leaf.h) join into a batch. Private to
 * formats/parquet/. */
#ifndef NL_FORMATS_PARQUET_PROJECT_H
#define NL_FORMATS_PARQUET_PROJECT_H

#include "formats/parquet/format.h"

/* Starts as {0}. */
typedef struct nl_pq_projection {
    nl_field *schema;
    NL_VEC(const nl_pq_node *) leaves; /* In the order of the schema; one too for each empty struct. */
} nl_pq_projection;

nilas_status nl_pq_project(const nl_pq_layout *layout, const nl_field *wanted, nl_pq_projection *projection,
                           nilas_error *err);
/* `chains` has one of `rows` rows for each leaf. It is emptied of its buffers, and must still be released. */
nilas_status nl_pq_join(const nl_pq_projection *projection, nl_column *const *chains, size_t rows,
                        nl_column **out, nilas_error *err);
void nl_pq_projection_free(nl_pq_projection *projection);

#endif
