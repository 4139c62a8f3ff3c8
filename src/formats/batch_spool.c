/* The scratch file has no name and dies with the process, so it holds columns as they lie in memory. */
#include "formats/batch_spool.h"

#include <pthread.h>
#include <unistd.h>

#include "formats/codec.h"
#include "io/local.h"

#define SCRATCH_NAME "a scratch file (TMPDIR chooses its folder)"
/* Passes sooner over the stretches that do not compress. */
#define HASTY_LEVEL (-7)

typedef struct item {
    nl_column *batch; /* NULL when it is in the file. */
    uint64_t offset;
    size_t stored_bytes;
    size_t plain_bytes;
} item;

struct nl_batch_spool {
    nl_field *schema;
    pthread_mutex_t lock; /* Of the rest, while batches are added. */
    size_t memory_left;
    NL_VEC(item) items;
    int fd;
    uint64_t file_bytes;
};

nl_batch_spool *nl_batch_spool_new(const nl_field *schema, size_t memory_bytes)
{
    nl_batch_spool *spool = malloc(sizeof *spool);
    if (!spool) return NULL;
    *spool = (nl_batch_spool){.schema = nl_field_copy(schema),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .memory_left = memory_bytes,
                              .fd = -1};
    if (spool->schema) return spool;
    free(spool);
    return NULL;
}

static void put_part(nl_buf *out, const nl_buf *part, size_t len)
{
    nl_buf_put_u64(out, len);
    nl_buf_put(out, part->data, len);
}

static void put_column(nl_buf *out, const nl_column *column)
{
    size_t rows = column->length;
    size_t data_bytes = column->kind == NL_BOOL ? (rows + 7) / 8 : rows * column->width;
    if (nl_kind_is_bytes(column->kind)) data_bytes = (size_t)nl_column_offsets(column)[rows];
    nl_buf_put_u64(out, rows);
    nl_buf_put_u64(out, column->null_count);
    put_part(out, &column->validity, column->null_count && column->kind != NL_UNKNOWN ? (rows + 7) / 8 : 0);
    put_part(out, &column->offsets, nl_kind_has_offsets(column->kind) ? (rows + 1) * sizeof(int32_t) : 0);
    put_part(out, &column->data, data_bytes);
    for (size_t i = 0; i < column->child_count; i++) put_column(out, column->children[i]);
}

static bool take_column(nl_cursor *in, nl_column *column)
{
    column->length = nl_cursor_u64(in);
    column->null_count = nl_cursor_u64(in);
    nl_buf *parts[] = {&column->validity, &column->offsets, &column->data};
    for (size_t i = 0; i < NL_COUNT(parts); i++) {
        parts[i]->len = 0;
        nl_buf_put_view(parts[i], nl_cursor_bytes(in, nl_cursor_u64(in)));
        if (parts[i]->failed) return false;
    }
    for (size_t i = 0; i < column->child_count; i++)
        if (!take_column(in, column->children[i])) return false;
    return true;
}

/* Frames cost a copy, but a bare block holds less than 2 GiB. */
static nl_codec codec_for(size_t plain_bytes)
{
    return plain_bytes < (size_t)1 << 30 ? NL_CODEC_LZ4_RAW : NL_CODEC_LZ4_FRAME;
}

static nilas_status store(nl_batch_spool *spool, const nl_column *batch, item *out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_buf plain = {0};
    nl_buf stored = {0};
    NL_CHECK_ALLOC(nl_buf_reserve(&plain, nl_column_size(batch) + 1));
    put_column(&plain, batch);
    NL_CHECK_ALLOC(!plain.failed);
    NL_CHECK(nl_codec_compress(codec_for(plain.len), HASTY_LEVEL, nl_buf_view(&plain), &stored, err));
    pthread_mutex_lock(&spool->lock);
    if (spool->fd < 0) status = nl_local_scratch(&spool->fd, err);
    int fd = spool->fd;
    *out = (item){NULL, spool->file_bytes, stored.len, plain.len};
    spool->file_bytes += stored.len;
    pthread_mutex_unlock(&spool->lock);
    if (status == NILAS_OK)
        status = nl_fd_write_at(fd, SCRATCH_NAME, out->offset, stored.data, stored.len, err);
cleanup:
    nl_buf_free(&plain);
    nl_buf_free(&stored);
    return status;
}

nilas_status nl_batch_spool_put(nl_batch_spool *spool, const nl_column *batch, size_t *out_index,
                                nilas_error *err)
{
    size_t size = nl_column_size(batch) + (batch->child_count + 1) * sizeof *batch;
    pthread_mutex_lock(&spool->lock);
    bool fits = size <= spool->memory_left;
    if (fits) spool->memory_left -= size;
    pthread_mutex_unlock(&spool->lock);
    item added = {.batch = fits ? nl_column_retain(batch) : NULL};
    if (!fits) NL_TRY(store(spool, batch, &added, err));
    pthread_mutex_lock(&spool->lock);
    *out_index = spool->items.len;
    bool listed = NL_VEC_PUSH(&spool->items, added);
    pthread_mutex_unlock(&spool->lock);
    if (listed) return NILAS_OK;
    nl_column_release(added.batch);
    return nl_no_memory(err);
}

nilas_status nl_batch_spool_add(nl_batch_spool *spool, const nl_column *batch, nilas_error *err)
{
    size_t index = 0;
    return nl_batch_spool_put(spool, batch, &index, err);
}

size_t nl_batch_spool_count(const nl_batch_spool *spool)
{
    return spool->items.len;
}

nilas_status nl_batch_spool_read(const nl_batch_spool *spool, size_t index, nl_column **out, nilas_error *err)
{
    const item *wanted = &spool->items.items[index];
    if (wanted->batch) {
        *out = nl_column_retain(wanted->batch);
        return NILAS_OK;
    }
    nilas_status status = NILAS_OK;
    nl_buf stored = {0};
    nl_buf plain = {0};
    nl_column *batch = nl_column_new(spool->schema);
    NL_CHECK_ALLOC(batch && nl_buf_extend(&stored, wanted->stored_bytes));
    NL_CHECK(nl_fd_read_at(spool->fd, SCRATCH_NAME, wanted->offset, stored.data, stored.len, err));
    NL_CHECK(nl_codec_decompress_exact(codec_for(wanted->plain_bytes), nl_buf_view(&stored),
                                       wanted->plain_bytes, &plain, err));
    nl_cursor in = nl_cursor_of(nl_buf_view(&plain));
    NL_CHECK_ALLOC(take_column(&in, batch));
    *out = batch;
    batch = NULL;
cleanup:
    nl_column_release(batch);
    nl_buf_free(&stored);
    nl_buf_free(&plain);
    return status;
}

void nl_batch_spool_free(nl_batch_spool *spool)
{
    if (!spool) return;
    for (size_t i = 0; i < spool->items.len; i++) nl_column_release(spool->items.items[i].batch);
    if (spool->fd >= 0) close(spool->fd);
    free(spool->items.items);
    nl_field_free(spool->schema);
    pthread_mutex_destroy(&spool->lock);
    free(spool);
}
