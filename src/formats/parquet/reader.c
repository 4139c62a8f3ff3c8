#include "formats/parquet/reader.h"

#include "formats/parquet/footer.h"

#define TRAILER_SIZE 8
#define MAX_FOOTER_BYTES ((uint32_t)256 << 20)
/* Enough for most footers, and for the whole of a small file. */
#define LOCAL_TAIL_BYTES ((uint64_t)16 << 10)
#define REMOTE_TAIL_BYTES ((uint64_t)256 << 10)

static nilas_status read_tail(nl_parquet_reader *reader, uint64_t len, nilas_error *err)
{
    reader->tail.offset = reader->file->size - len;
    reader->tail.bytes.len = 0;
    return nl_file_read_append(reader->file, reader->tail.offset, len, &reader->tail.bytes, err);
}

static nilas_status check_trailer(nl_view tail, uint64_t file_size, uint32_t *out_footer_size,
                                  nilas_error *err)
{
    if (tail.len < NL_PQ_MAGIC_SIZE + TRAILER_SIZE)
        return nl_fail(err, NILAS_CORRUPT, "%zu bytes are too few for a Parquet file", tail.len);
    const uint8_t *trailer = tail.data + tail.len - TRAILER_SIZE;
    if (memcmp(trailer + 4, "PARE", NL_PQ_MAGIC_SIZE) == 0)
        return nl_fail(err, NILAS_UNSUPPORTED,
                       "the file is encrypted, and Parquet encryption is not supported");
    if (memcmp(trailer + 4, NL_PQ_MAGIC, NL_PQ_MAGIC_SIZE) != 0)
        return nl_fail(err, NILAS_CORRUPT,
                       "there is no Parquet footer: the file is cut short or is not Parquet");
    uint32_t size = *out_footer_size = nl_load_u32(trailer);
    if (size > file_size - NL_PQ_MAGIC_SIZE - TRAILER_SIZE)
        return nl_fail(err, NILAS_CORRUPT, "the footer is damaged: it claims to be longer than the file");
    if (size > MAX_FOOTER_BYTES)
        return nl_fail(err, NILAS_UNSUPPORTED, "the footer is longer than %u MiB", MAX_FOOTER_BYTES >> 20);
    return NILAS_OK;
}

static nilas_status read_footer(nl_parquet_reader *reader, nilas_error *err)
{
    const nl_file *file = reader->file;
    const nl_buf *tail = &reader->tail.bytes;
    uint32_t size = 0;
    NL_TRY(read_tail(reader, NL_MIN(file->size, file->remote ? REMOTE_TAIL_BYTES : LOCAL_TAIL_BYTES), err));
    nilas_status status = check_trailer(nl_buf_view(tail), file->size, &size, err);
    if (status == NILAS_OK) {
        if (size + TRAILER_SIZE > tail->len) NL_TRY(read_tail(reader, size + TRAILER_SIZE, err));
        reader->footer_offset = file->size - TRAILER_SIZE - size;
        status =
            nl_pq_footer_parse(reader, nl_view_of(tail->data + tail->len - TRAILER_SIZE - size, size), err);
    }
    if (status != NILAS_OK) nl_error_prefix(err, "%s", file->location);
    return status;
}

nilas_status nl_parquet_open_take(nl_file *file, nl_parquet_reader **out, nilas_error *err)
{
    nl_parquet_reader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        nl_file_close(file);
        return nl_no_memory(err);
    }
    atomic_init(&reader->holders, 1);
    reader->file = file;
    nilas_status status = read_footer(reader, err);
    if (status == NILAS_OK)
        *out = reader;
    else
        nl_parquet_close(reader);
    return status;
}

nilas_status nl_parquet_open(nl_ctx *ctx, const char *location, nl_parquet_reader **out, nilas_error *err)
{
    nl_file *file = NULL;
    NL_TRY(nl_file_open(ctx, location, &file, err));
    return nl_parquet_open_take(file, out, err);
}

void nl_parquet_close(nl_parquet_reader *reader)
{
    if (!reader || atomic_fetch_sub(&reader->holders, 1) != 1) return;
    nl_file_close(reader->file);
    nl_buf_free(&reader->tail.bytes);
    nl_pq_layout_free(&reader->layout);
    free(reader->groups.items);
    free(reader->chunks.items);
    free(reader);
}

const nl_field *nl_parquet_schema(const nl_parquet_reader *reader)
{
    return reader->layout.schema;
}

int64_t nl_parquet_rows(const nl_parquet_reader *reader)
{
    return reader->rows;
}

size_t nl_parquet_group_count(const nl_parquet_reader *reader)
{
    return reader->groups.len;
}

nl_parquet_group nl_parquet_group_at(const nl_parquet_reader *reader, size_t group)
{
    return reader->groups.items[group];
}
