/* The pages of one column chunk, read, checked and decompressed one at a time. Private to formats/parquet/.
 */
#ifndef NL_FORMATS_PARQUET_PAGES_H
#define NL_FORMATS_PARQUET_PAGES_H

#include "formats/parquet/footer.h"

/* Its bytes lie within an nl_buf, and last until the next page is read. */
typedef struct nl_pq_page {
    bool is_dictionary;
    int encoding;
    size_t count; /* Nulls included. */
    nl_view reps; /* Runs. */
    nl_view defs; /* Runs. */
    nl_view values;
    const nl_column *holder; /* If not NULL, retaining it keeps `values` for longer. */
} nl_pq_page;

typedef struct nl_pq_pages {
    nl_file *file;
    const nl_pq_node *leaf;
    nl_codec codec;
    uint64_t at;
    uint64_t end;
    size_t read_bytes; /* The least that is worth reading at once. */
    const nl_pq_span *loaded;
    nl_pq_span window;
    nl_column *plain; /* Its `data` is the page, decompressed. */
    nl_buf old_levels[2];
} nl_pq_pages;

/* How far a chunk's pages may reach. */
uint64_t nl_pq_chunk_end(const nl_parquet_reader *reader, const nl_pq_chunk *chunk);
/* `pages` starts as {0}. `loaded` is used where it covers a page, and must outlive `pages`. */
nilas_status nl_pq_pages_start(nl_pq_pages *pages, const nl_parquet_reader *reader, size_t group,
                               const nl_pq_node *leaf, const nl_pq_span *loaded, nilas_error *err);
/* The end of the chunk is a failure: the caller knows how many values to expect. */
nilas_status nl_pq_pages_next(nl_pq_pages *pages, nl_pq_page *out, nilas_error *err);
void nl_pq_pages_end(nl_pq_pages *pages);

#endif
