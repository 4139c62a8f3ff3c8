/* Rows gather into a group, which is encoded on the pool, its columns side by side, while the next one
 * gathers. Only the caller's thread touches the sink, and groups reach it in order. */
#include "formats/parquet/writer.h"

#include <strings.h>

#include "base/pool.h"
#include "formats/parquet/convert.h"
#include "formats/parquet/describe.h"
#include "formats/parquet/remains.h"
#include "formats/parquet/sizes.h"

/* The most that waits for the next group, since a load may have hundreds of files open. */
#define KEPT_BYTES ((size_t)64 << 10)
/* What a retained batch costs for each column, beside its rows. */
#define COLUMN_OVERHEAD_BYTES 384

/* The leaves that one task encodes. */
typedef struct share {
    struct group *group;
    size_t first;
    size_t end;
} share;

typedef struct group {
    const nl_parquet_writer *writer;
    struct group *next;
    NL_VEC(nl_pq_rows) runs;
    const nl_pq_old_group *old; /* The same rows in the remains, or NULL. */
    size_t rows;
    size_t bytes;
    share *shares;
    size_t share_count;
    atomic_size_t shares_left;
    nl_pq_encoded chunks[];
} group;

struct nl_parquet_writer {
    nl_ctx *ctx;
    nl_sink *sink;
    nl_parquet_options options;
    nl_pq_layout layout;
    ptrdiff_t *old_leaves; /* As nl_pq_remains_pair() gives them. */
    group *gathering;
    group *oldest; /* Of those that are being encoded. */
    size_t encoding_count;
    nl_pipeline *encoding;  /* Their shares. */
    size_t buffered_bytes;  /* Of all those groups. */
    uint64_t encoded_bytes; /* What the other groups took before they were encoded. */
    nl_buf unsent;
    nl_buf described_groups;
    NL_VEC(int64_t) offsets;
    int64_t rows;
    nl_parquet_metrics *metrics;
    nl_pq_bounds *bounds;
};

nl_parquet_options nl_parquet_defaults(void)
{
    return (nl_parquet_options){
        .codec = NL_CODEC_ZSTD,
        .group_rows = (size_t)2 * NL_BATCH_ROWS,
        .group_bytes = (size_t)32 << 20,
        .page_bytes = (size_t)8 << 20,
        .bound_bytes = 32,
        .bloom_bytes = (size_t)1 << 20,
    };
}

nilas_status nl_parquet_codec_parse(const char *name, nl_codec *out, nilas_error *err)
{
    static const nl_codec choices[] = {NL_CODEC_ZSTD,    NL_CODEC_SNAPPY, NL_CODEC_GZIP,
                                       NL_CODEC_LZ4_RAW, NL_CODEC_BROTLI, NL_CODEC_NONE};
    if (strcasecmp(name, "lz4_raw") == 0) name = "lz4";
    if (strcasecmp(name, "none") == 0) name = "uncompressed";
    for (size_t i = 0; i < NL_COUNT(choices); i++) {
        if (strcasecmp(name, nl_codec_name(choices[i])) != 0) continue;
        *out = choices[i];
        return NILAS_OK;
    }
    return nl_fail(err, NILAS_INVALID,
                   "'%.100s' is no Parquet codec; use zstd, snappy, gzip, lz4, brotli or uncompressed", name);
}

static void release_rows(group *rows)
{
    for (size_t i = 0; i < rows->runs.len; i++) nl_column_release(rows->runs.items[i].batch);
    rows->runs.len = 0;
}

static void free_group(group *rows)
{
    if (!rows) return;
    release_rows(rows);
    free(rows->shares);
    free(rows->runs.items);
    for (size_t i = 0; i < rows->writer->layout.leaves.len; i++) nl_pq_encoded_free(&rows->chunks[i]);
    free(rows);
}

void nl_parquet_writer_free(nl_parquet_writer *writer)
{
    if (!writer) return;
    nl_pipeline_free(writer->encoding, NULL);
    for (group *rows = writer->oldest, *next; rows; rows = next) {
        next = rows->next;
        free_group(rows);
    }
    free_group(writer->gathering);
    for (size_t i = 0; writer->bounds && i < writer->layout.leaves.len; i++)
        nl_pq_bounds_free(&writer->bounds[i]);
    nl_pq_layout_free(&writer->layout);
    nl_buf_free(&writer->unsent);
    nl_buf_free(&writer->described_groups);
    free(writer->offsets.items);
    free(writer);
}

nilas_status nl_parquet_writer_open(nl_ctx *ctx, const nl_field *schema, const nl_parquet_options *options,
                                    nl_sink *sink, nl_parquet_writer **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_parquet_writer *writer = calloc(1, sizeof *writer);
    NL_TRY_ALLOC(writer);
    writer->ctx = ctx;
    writer->sink = sink;
    nl_parquet_options *chosen = &writer->options;
    *chosen = options ? *options : nl_parquet_defaults();
    if (chosen->codec == NL_CODEC_ZSTD && !chosen->level) chosen->level = 1;
    if (nl_pq_codec_number(chosen->codec) < 0 || !chosen->group_rows || !chosen->page_bytes)
        NL_CHECK(nl_fail(err, NILAS_INVALID, "Parquet needs one of its own codecs, and sizes above zero"));
    NL_CHECK(nl_pq_lay_out(schema, &writer->layout, err));
    size_t leaf_count = writer->layout.leaves.len;
    writer->metrics = NL_ARENA_NEW(&writer->layout.arena, nl_parquet_metrics, leaf_count);
    writer->bounds = NL_ARENA_NEW(&writer->layout.arena, nl_pq_bounds, leaf_count);
    nl_parquet_lookup *lookups = NL_ARENA_NEW(&writer->layout.arena, nl_parquet_lookup, chosen->lookup_count);
    NL_CHECK_ALLOC(lookups);
    for (size_t i = 0; i < chosen->lookup_count; i++) lookups[i] = chosen->lookups[i];
    chosen->lookups = lookups;
    if (chosen->remains) {
        NL_CHECK_ALLOC(writer->old_leaves = NL_ARENA_NEW(&writer->layout.arena, ptrdiff_t, leaf_count));
        nl_pq_remains_pair(chosen->remains, schema, writer->old_leaves);
        nl_pq_remains_note_file(chosen->remains, sink->location, schema);
    }
    nl_buf_put_str(&writer->unsent, NL_PQ_MAGIC);
    NL_CHECK_ALLOC(writer->metrics && writer->bounds && !writer->unsent.failed);
    *out = writer;
    writer = NULL;
cleanup:
    nl_parquet_writer_free(writer);
    return status;
}

static nilas_status encode_share(void *arg, nilas_error *err)
{
    const share *part = arg;
    group *rows = part->group;
    const nl_parquet_writer *writer = rows->writer;
    for (size_t i = part->first; i < part->end; i++) {
        if (rows->old && writer->old_leaves[i] >= 0)
            NL_TRY(nl_pq_remains_read(rows->old, (size_t)writer->old_leaves[i], &rows->chunks[i], err));
        else
            NL_TRY(nl_pq_encode(writer->layout.leaves.items[i], rows->runs.items, rows->runs.len,
                                &writer->options, &rows->chunks[i], err));
    }
    if (atomic_fetch_sub(&rows->shares_left, 1) == 1) release_rows(rows);
    return NILAS_OK;
}

static nilas_status send_unsent(nl_parquet_writer *writer, nilas_error *err)
{
    NL_TRY_ALLOC(!writer->unsent.failed);
    if (writer->unsent.len) NL_TRY(nl_sink_write(writer->sink, writer->unsent.data, writer->unsent.len, err));
    writer->unsent.len = 0;
    return NILAS_OK;
}

/* Small chunks are faster copied together than each given a write. */
static nilas_status send(nl_parquet_writer *writer, nl_view bytes, nilas_error *err)
{
    bool alone = bytes.len >= NL_WRITE_BYTES / 2;
    if (alone || writer->unsent.len + bytes.len > NL_WRITE_BYTES) NL_TRY(send_unsent(writer, err));
    if (alone) return nl_sink_write(writer->sink, bytes.data, bytes.len, err);
    nl_buf_put_view(&writer->unsent, bytes);
    return NILAS_OK;
}

/* Settles where the indexes of a group at `offset` go. Where no column index leads to a page, there are no
 * offset indexes either. */
static bool place_indexes(group *rows, int64_t offset)
{
    nl_pq_encoded *end = rows->chunks + rows->writer->layout.leaves.len;
    bool by_page = false;
    for (const nl_pq_encoded *chunk = rows->chunks; chunk < end; chunk++)
        by_page |= chunk->indexes.column_index.len > 0;
    for (nl_pq_encoded *chunk = rows->chunks; chunk < end; offset += (int64_t)chunk++->pages.len)
        if (by_page && !nl_pq_indexes_locate(&chunk->indexes, offset, chunk->dictionary_bytes)) return false;
    for (nl_pq_encoded *chunk = rows->chunks; chunk < end; chunk++) {
        nl_pq_indexes *indexes = &chunk->indexes;
        indexes->offset = offset;
        offset += (int64_t)(indexes->bloom_filter.len + indexes->column_index.len +
                            indexes->offset_index.len + indexes->page_filters.len);
    }
    return true;
}

static nilas_status send_indexes(nl_parquet_writer *writer, const group *rows, nilas_error *err)
{
    for (size_t i = 0; i < writer->layout.leaves.len; i++) {
        NL_TRY(send(writer, nl_buf_view(&rows->chunks[i].indexes.bloom_filter), err));
        NL_TRY(send(writer, nl_buf_view(&rows->chunks[i].indexes.column_index), err));
        NL_TRY(send(writer, nl_buf_view(&rows->chunks[i].indexes.offset_index), err));
        NL_TRY(send(writer, nl_buf_view(&rows->chunks[i].indexes.page_filters), err));
    }
    return NILAS_OK;
}

static nilas_status send_group(nl_parquet_writer *writer, group *rows, nilas_error *err)
{
    int64_t offset = (int64_t)(writer->sink->size + writer->unsent.len);
    NL_TRY_ALLOC(place_indexes(rows, offset));
    if (writer->options.remains)
        nl_pq_remains_note_group(writer->options.remains, rows->chunks, rows->rows, offset);
    nl_pq_describe_group(&writer->described_groups, &writer->layout, rows->chunks, writer->options.codec,
                         (int64_t)rows->rows, offset);
    NL_TRY_ALLOC(!writer->described_groups.failed && NL_VEC_PUSH(&writer->offsets, offset));
    writer->rows += (int64_t)rows->rows;
    writer->buffered_bytes -= rows->bytes;
    writer->encoded_bytes += rows->bytes;
    for (size_t i = 0; i < writer->layout.leaves.len; i++) {
        const nl_pq_encoded *chunk = &rows->chunks[i];
        writer->metrics[i].stored_bytes += (int64_t)chunk->pages.len;
        writer->metrics[i].value_count += chunk->value_count;
        writer->metrics[i].null_count += chunk->null_count;
        NL_TRY_ALLOC(nl_pq_bounds_widen(writer->layout.leaves.items[i], &writer->bounds[i], &chunk->bounds));
        NL_TRY(send(writer, nl_buf_view(&chunk->pages), err));
    }
    NL_TRY(send_indexes(writer, rows, err));
    if (writer->unsent.cap <= KEPT_BYTES) return NILAS_OK;
    NL_TRY(send_unsent(writer, err));
    nl_buf_free(&writer->unsent);
    return NILAS_OK;
}

static nilas_status send_oldest(nl_parquet_writer *writer, nilas_error *err)
{
    group *rows = writer->oldest;
    void *part = NULL;
    for (size_t i = 0; i < rows->share_count; i++) NL_TRY(nl_pipeline_pop(writer->encoding, &part, err));
    writer->oldest = rows->next;
    writer->encoding_count--;
    nilas_status status = send_group(writer, rows, err);
    free_group(rows);
    return status;
}

/* Each share is a task of its own, so that no thread waits for another's long column. */
static nilas_status start_encoding(nl_parquet_writer *writer, nilas_error *err)
{
    group *rows = writer->gathering;
    size_t leaf_count = writer->layout.leaves.len;
    size_t count = NL_MIN(leaf_count, NL_PQ_JOBS_PER_THREAD * (size_t)writer->ctx->threads);
    count = NL_MAX(NL_MIN(count, rows->bytes / NL_PQ_JOB_BYTES), 1);
    if (!writer->encoding) NL_TRY_ALLOC(writer->encoding = nl_pipeline_new(writer->ctx));
    NL_TRY_ALLOC(rows->shares = calloc(count, sizeof *rows->shares));
    rows->shares_left = rows->share_count = count;
    group **link = &writer->oldest;
    while (*link) link = &(*link)->next;
    *link = rows;
    writer->gathering = NULL;
    writer->encoding_count++;
    for (size_t i = 0; i < count; i++) {
        rows->shares[i] = (share){rows, i * leaf_count / count, (i + 1) * leaf_count / count};
        NL_TRY(nl_pipeline_push(writer->encoding, encode_share, &rows->shares[i], err));
    }
    return NILAS_OK;
}

static nilas_status end_group(nl_parquet_writer *writer, nilas_error *err)
{
    NL_TRY(start_encoding(writer, err));
    /* A group has work for several threads, though one column may take half its time. */
    size_t leaf_count = writer->layout.leaves.len;
    size_t threads_each = NL_MAX(leaf_count / 32, leaf_count < 4 ? 1 : 2);
    size_t most = writer->options.one_group_ahead ? 1 : ((size_t)writer->ctx->threads - 1) / threads_each + 1;
    while (writer->encoding_count > most ||
           (writer->encoding_count > 1 && writer->buffered_bytes > writer->ctx->memory_bytes / 2))
        NL_TRY(send_oldest(writer, err));
    return NILAS_OK;
}

nilas_status nl_parquet_write(nl_parquet_writer *writer, const nl_column *batch, nilas_error *err)
{
    NL_TRY(nl_ctx_check(writer->ctx, err));
    if (!batch->length) return NILAS_OK;
    const nl_parquet_options *options = &writer->options;
    size_t leaf_count = writer->layout.leaves.len;
    size_t row_bytes = nl_column_size(batch) / batch->length + 1;
    for (size_t start = 0, count = 0; start < batch->length; start += count) {
        if (!writer->gathering)
            NL_TRY_ALLOC(writer->gathering = calloc(1, sizeof(group) + leaf_count * sizeof(nl_pq_encoded)));
        group *rows = writer->gathering;
        rows->writer = writer;
        size_t due = nl_parquet_remains_due(options->remains);
        size_t room = due ? due
                          : NL_MIN(options->group_rows - rows->rows,
                                   (options->group_bytes - rows->bytes) / row_bytes + 1);
        count = NL_MIN(batch->length - start, room);
        if (due) rows->old = nl_pq_remains_advance(options->remains, count);
        NL_TRY_ALLOC(NL_VEC_RESERVE(&rows->runs, 1));
        rows->runs.items[rows->runs.len++] = (nl_pq_rows){nl_column_retain(batch), start, count};
        size_t bytes = count * row_bytes + leaf_count * COLUMN_OVERHEAD_BYTES;
        rows->rows += count;
        rows->bytes += bytes;
        writer->buffered_bytes += bytes;
        if (due ? count == due : rows->rows == options->group_rows || rows->bytes >= options->group_bytes)
            NL_TRY(end_group(writer, err));
    }
    return NILAS_OK;
}

uint64_t nl_parquet_writer_size(const nl_parquet_writer *writer)
{
    uint64_t sent = writer->sink->size + writer->unsent.len;
    double ratio = writer->encoded_bytes ? (double)sent / (double)writer->encoded_bytes : 0.25;
    return sent + writer->described_groups.len + (uint64_t)((double)writer->buffered_bytes * ratio);
}

static nilas_status send_all_groups(nl_parquet_writer *writer, nilas_error *err)
{
    group *last = writer->gathering;
    if (last && last->old)
        return nl_fail(err, NILAS_IO, "%s: the rows end inside a row group that is copied",
                       writer->sink->location);
    if (last && !writer->oldest && last->bytes < 2 * NL_PQ_JOB_BYTES) {
        NL_TRY(encode_share(&(share){last, 0, writer->layout.leaves.len}, err));
        NL_TRY(send_group(writer, last, err));
        free_group(last);
        writer->gathering = NULL;
    }
    if (writer->gathering) NL_TRY(start_encoding(writer, err));
    while (writer->oldest) NL_TRY(send_oldest(writer, err));
    return NILAS_OK;
}

nilas_status nl_parquet_writer_flush(nl_parquet_writer *writer, nilas_error *err)
{
    NL_TRY(send_all_groups(writer, err));
    return send_unsent(writer, err);
}

static void complete_metrics(const nl_pq_node *leaf, const nl_pq_bounds *bounds, nl_parquet_metrics *metrics)
{
    metrics->field = leaf->field;
    metrics->repeated = leaf->rep > 0;
    metrics->nan_count = leaf->type == NL_PQ_FLOAT || leaf->type == NL_PQ_DOUBLE ? bounds->nan_count : -1;
    if (!bounds->known) return;
    metrics->lower = nl_pq_value_of(leaf, nl_buf_view(&bounds->lower));
    metrics->upper = nl_pq_value_of(leaf, nl_buf_view(&bounds->upper));
}

nilas_status nl_parquet_writer_finish(nl_parquet_writer *writer, nl_parquet_summary *out, nilas_error *err)
{
    const nl_pq_layout *layout = &writer->layout;
    NL_TRY(send_all_groups(writer, err));
    nl_pq_describe_file(&writer->unsent, layout, nl_buf_view(&writer->described_groups), writer->offsets.len,
                        writer->rows);
    NL_TRY(send_unsent(writer, err));
    if (!out) return NILAS_OK;
    for (size_t i = 0; i < layout->leaves.len; i++)
        complete_metrics(layout->leaves.items[i], &writer->bounds[i], &writer->metrics[i]);
    *out = (nl_parquet_summary){writer->rows,       (int64_t)writer->sink->size, writer->metrics,
                                layout->leaves.len, writer->offsets.items,       writer->offsets.len};
    return NILAS_OK;
}
