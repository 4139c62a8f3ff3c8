/* How much of a row group to fetch and to decode at once. The footer's sizes are only claims, so they steer
 * the work but never size an allocation. Private to formats/parquet/. */
#ifndef NL_FORMATS_PARQUET_SIZES_H
#define NL_FORMATS_PARQUET_SIZES_H

#include "formats/parquet/pages.h"

#define NL_PQ_BATCH_BYTES ((size_t)16 << 20)
/* Less decoded data than this is not worth waking a thread for. */
#define NL_PQ_JOB_BYTES ((size_t)64 << 10)
/* More jobs than this for a batch or a group would only add to the waking. */
#define NL_PQ_JOBS_PER_THREAD 8
/* Of a remote file: a gap that is cheaper to read than to skip, and the most to fetch in one request. */
#define NL_PQ_JOIN_GAP_BYTES ((uint64_t)256 << 10)
#define NL_PQ_FETCH_BYTES ((uint64_t)8 << 20)

/* Of a chunk, decoded. */
static inline size_t nl_pq_guess_bytes(const nl_parquet_reader *reader, size_t group, const nl_pq_node *node)
{
    const uint64_t most = (uint64_t)1 << 40;
    const nl_pq_chunk *chunk = nl_pq_chunk_at(reader, group, node);
    uint64_t slots = NL_MIN((uint64_t)chunk->value_count, most) * NL_MAX(nl_field_width(node->field), 4);
    return (size_t)NL_MIN(NL_MAX(slots, (uint64_t)chunk->plain_bytes), most);
}

/* The length of a batch, for `rows` that take `bytes`. */
static inline size_t nl_pq_batch_rows(size_t bytes, size_t rows)
{
    size_t batch_rows = NL_BATCH_ROWS;
    while (batch_rows > 1 && batch_rows > NL_PQ_BATCH_BYTES / (bytes / rows + 1)) batch_rows /= 2;
    return batch_rows;
}

/* Where one of a batch's `leaf_count` pieces ends early, if it was expected to take `piece_bytes`. */
static inline size_t nl_pq_piece_limit(size_t piece_bytes, size_t leaf_count)
{
    return 2 * NL_MIN(piece_bytes, NL_PQ_BATCH_BYTES) + 2 * NL_PQ_BATCH_BYTES / leaf_count;
}

/* Extends a range of the file to take in `chunk`, if one request is to fetch both. An *end of 0 is no range.
 */
static inline bool nl_pq_join_fetch(const nl_parquet_reader *reader, const nl_pq_chunk *chunk,
                                    uint64_t *start, uint64_t *end)
{
    uint64_t from = (uint64_t)chunk->offset, to = nl_pq_chunk_end(reader, chunk);
    if (from >= to || from >= reader->tail.offset) return false;
    if (*end) {
        if (from < *start || from > *end + NL_PQ_JOIN_GAP_BYTES) return false;
        from = *start;
    }
    if (to - from > NL_PQ_FETCH_BYTES) return false;
    *start = from;
    *end = NL_MAX(*end, to);
    return true;
}

#endif
