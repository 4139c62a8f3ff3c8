#include "text_rows.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "formats/output.h"
#include "io/local.h"

typedef struct reading {
    bool ok;
    nl_buf rows; /* JSON Lines */
    nl_field *schema;
    nl_column *given; /* By the latest pass, whether or not it failed. */
} reading;

static nilas_status keep_batch(void *all, const nl_column *batch, nilas_error *err)
{
    return nl_column_append_range(all, batch, 0, batch->length) ? NILAS_OK : nl_no_memory(err);
}

/* A load copies, unseen, the columns that the input says are as they were. */
static void check_repeats(const nl_input *input, const reading *before, const nl_field *schema,
                          const nl_column *given)
{
    nl_buf cells[2] = {0};
    for (size_t i = 0; before->given && i < schema->child_count; i++) {
        if (!nl_input_repeats(input, i, before->given->length)) continue;
        int old = nl_field_index(before->schema, schema->children[i]->name);
        if (old < 0) abort();
        for (size_t row = 0; row < NL_MIN(before->given->length, given->length); row++) {
            nl_buf_put_row_key(&cells[0], before->given->children[old], row);
            nl_buf_put_row_key(&cells[1], given->children[i], row);
        }
        if (!nl_view_equal(nl_buf_view(&cells[0]), nl_buf_view(&cells[1]))) abort();
    }
    nl_buf_free(&cells[0]);
    nl_buf_free(&cells[1]);
}

static nilas_status print_pass(nl_ctx *ctx, nl_input *input, reading *out)
{
    nl_stream *stream = NULL;
    nl_sink *sink = NULL;
    out->rows.len = 0;
    NL_TRY(nl_input_read(input, &stream, NULL));
    nl_field *schema = nl_field_copy(stream->schema);
    nl_column *given = schema ? nl_column_new(schema) : NULL;
    if (!given) abort();
    nilas_status status = nl_stream_each(stream, keep_batch, given, NULL);
    if (status == NILAS_OK) check_repeats(input, out, schema, given);
    nl_stream_close(stream);
    nl_field_free(out->schema);
    nl_column_release(out->given);
    out->schema = schema;
    out->given = given;
    NL_TRY(status);
    NL_TRY(nl_stream_of_batches(schema, &given, given->length > 0, &stream, NULL));
    status = nl_sink_of_buf(&out->rows, &sink, NULL);
    if (status == NILAS_OK)
        status =
            nl_output_write(ctx, stream, &(nl_output_options){.format = NL_OUTPUT_JSONL}, sink, NULL, NULL);
    nl_sink_close(sink);
    nl_stream_close(stream);
    return status;
}

static void ignore_message(void *user, const char *text)
{
    (void)user;
    (void)text;
}

static reading read_rows(nl_view bytes, const nl_input_options *options, size_t memory_bytes)
{
    reading result = {0};
    nl_ctx ctx;
    nl_input *input = NULL;
    char path[40];
    nl_ctx_init(&ctx);
    ctx.threads = 1;
    ctx.memory_bytes = memory_bytes;
    ctx.on_message = ignore_message;
    int fd = memfd_create("rows", MFD_CLOEXEC);
    if (fd < 0 || nl_fd_write(fd, "rows", bytes.data, bytes.len, NULL) != NILAS_OK) abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (nl_input_open(&ctx, &(const char *){path}, 1, options, &input, NULL) == NILAS_OK) {
        result.ok = print_pass(&ctx, input, &result) == NILAS_OK;
        if (!result.ok && nl_input_widened(input)) result.ok = print_pass(&ctx, input, &result) == NILAS_OK;
        if (nl_input_widened(input)) abort();
    }
    nl_input_close(input);
    close(fd);
    return result;
}

static void forget(reading *result)
{
    nl_buf_free(&result->rows);
    nl_field_free(result->schema);
    nl_column_release(result->given);
}

static void require_same(reading *a, reading *b)
{
    if (b->ok && nl_view_equal(nl_buf_view(&a->rows), nl_buf_view(&b->rows))) return;
    fprintf(stderr, "these rows:\n%s\nbecame:\n%s\n", nl_buf_cstr(&a->rows),
            b->ok ? nl_buf_cstr(&b->rows) : "a failure");
    abort();
}

void fuzz_text_rows(const uint8_t *data, size_t size)
{
    static const char *const types = "a:int, b:decimal(9,2), c:timestamptz, d:list<struct<x:float, y:date>>, "
                                     "e:map<int,string>, f:binary, g:uuid, h:boolean, i:time, j:variant";
    nl_field *table = NULL;
    if (!size || nl_schema_parse(types, &table, NULL) != NILAS_OK) return;
    uint8_t flags = data[0];
    uint8_t dialect =
        flags & 32 || size < 2 ? 0 : data[--size]; /* Unless told not to, the last byte picks it. */
    static const char *const quotes[] = {NULL, "none", "'", "\""};
    static const char *const escapes[] = {NULL, "none", "\\", "^"};
    static const char *const comments[] = {NULL, NULL, "#", "//"};
    nl_view bytes = nl_view_of(data + 1, size - 1);
    nl_input_options options = {.table = flags & 1 ? table : NULL,
                                .evolve = flags & 2,
                                .null_text = flags & 4 ? "NA" : NULL,
                                .date_format = flags & 8 ? "%d/%m/%y %H:%M" : NULL,
                                .timezone = flags & 16 ? "+05:30" : NULL,
                                .header = flags & 64 ? "none" : NULL,
                                .footer = flags & 128 ? "1" : "0",
                                .quote = quotes[dialect & 3],
                                .escape = escapes[dialect >> 2 & 3],
                                .comment = comments[dialect >> 4 & 3],
                                .ragged = dialect & 64,
                                .delimiter = dialect & 128 ? "none" : NULL};
    reading whole = read_rows(bytes, &options, (size_t)256 << 20);
    if (whole.ok) {
        reading pieces = read_rows(bytes, &options, 1);
        require_same(&whole, &pieces);
        forget(&pieces);
    }
    if (whole.ok && whole.rows.len) {
        reading again = read_rows(nl_buf_view(&whole.rows), &(nl_input_options){.table = whole.schema},
                                  (size_t)256 << 20);
        require_same(&whole, &again);
        forget(&again);
    }
    forget(&whole);
    nl_field_free(table);
}
