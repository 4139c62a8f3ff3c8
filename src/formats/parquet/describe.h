/* The layout of a file that is being written, and the footer that describes it. Private to formats/parquet/.
 */
#ifndef NL_FORMATS_PARQUET_DESCRIBE_H
#define NL_FORMATS_PARQUET_DESCRIBE_H

#include "formats/parquet/encode.h"

/* Copies `schema`. The caller frees `layout`, on failure too. */
nilas_status nl_pq_lay_out(const nl_field *schema, nl_pq_layout *layout, nilas_error *err);
/* Appends a RowGroup whose chunks, one for each leaf, lie in order from `offset` on. */
void nl_pq_describe_group(nl_buf *out, const nl_pq_layout *layout, const nl_pq_encoded *chunks,
                          nl_codec codec, int64_t rows, int64_t offset);
/* Appends the footer and what follows it. `groups` holds the RowGroups. */
void nl_pq_describe_file(nl_buf *out, const nl_pq_layout *layout, nl_view groups, size_t group_count,
                         int64_t rows);

#endif
