/* DELTA_BINARY_PACKED, for integers of 4 or 8 bytes. Private to formats/parquet/. */
#ifndef NL_FORMATS_PARQUET_DELTA_H
#define NL_FORMATS_PARQUET_DELTA_H

#include "base/buf.h"

#define NL_PQ_DELTA_STEP 256

typedef struct nl_pq_delta {
    nl_cursor cursor; /* Within an nl_buf. */
    uint64_t miniblock_count;
    uint64_t miniblock_values;
    uint64_t left; /* Values still to unpack. */
    uint64_t last;
    uint64_t min_delta;
    nl_view widths; /* Of the block's miniblocks that have not begun. */
    unsigned width;
    uint64_t miniblock_left;
    uint64_t deltas[NL_PQ_DELTA_STEP];
    size_t deltas_at;
    size_t deltas_len;
} nl_pq_delta;

/* These are false when the bytes are damaged or run out. */
bool nl_pq_delta_start(nl_pq_delta *delta, nl_view bytes);
/* The bytes after the values of a decoder that has just started. */
bool nl_pq_delta_rest(const nl_pq_delta *delta, nl_view *out);
bool nl_pq_delta_read(nl_pq_delta *delta, void *to, size_t width, size_t count);

void nl_pq_delta_put(nl_buf *out, const void *values, size_t width, size_t count);

#endif
