/* Streams in through the C data interface. Rows are copied, a batch of ours at a time, so the caller's
 * callbacks run only on the thread that pulls, and a batch of any length takes bounded memory. */
#include "arrow/cdata.h"
#include "arrow/foreign.h"

/* A batch grows in steps that double, until it has its rows or its bytes. */
#define FIRST_STEP_ROWS 64
#define BATCH_BYTES ((size_t)16 << 20)

typedef struct imported {
    nl_stream stream;
    struct ArrowArrayStream source;
    nl_arena arena;
    nl_field *schema;
    nl_foreign type;
    struct ArrowArray array; /* Released when `release` is NULL. */
    int64_t taken;
    bool ended;
} imported;

static nilas_status source_failed(struct ArrowArrayStream *source, int code, nilas_error *err)
{
    const char *message = source->get_last_error ? source->get_last_error(source) : NULL;
    nilas_status status = code == ECANCELED ? NILAS_CANCELLED : code == EINVAL ? NILAS_INVALID : NILAS_IO;
    return nl_fail(err, status, "the Arrow stream failed: %s", message ? message : strerror(code));
}

static nilas_status fetch(imported *in, nilas_error *err)
{
    if (in->array.release) in->array.release(&in->array);
    struct ArrowArray next = {0};
    int code = in->source.get_next(&in->source, &next);
    in->array = code ? (struct ArrowArray){0} : next;
    in->taken = 0;
    in->ended = !in->array.release;
    if (code) return source_failed(&in->source, code, err);
    return in->ended ? NILAS_OK : nl_foreign_prepare(&in->type, &in->array, err);
}

static nilas_status imported_next(nl_stream *stream, nl_column **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    imported *in = (imported *)stream;
    nl_column *batch = nl_column_new(in->schema);
    NL_TRY_ALLOC(batch);
    while (!in->ended && batch->length < NL_BATCH_ROWS && nl_column_size(batch) < BATCH_BYTES) {
        if (in->taken == in->array.length) {
            NL_CHECK(fetch(in, err));
            continue;
        }
        size_t step = NL_MIN(NL_MAX(batch->length, (size_t)FIRST_STEP_ROWS), NL_BATCH_ROWS - batch->length);
        int64_t count = NL_MIN(in->array.length - in->taken, (int64_t)step);
        NL_CHECK(nl_foreign_append(&in->type, &in->array, in->taken, count, batch, err));
        in->taken += count;
    }
    if (batch->null_count)
        NL_CHECK(nl_fail(err, NILAS_INVALID, "the Arrow stream has rows that are null as a whole"));
    if (batch->length) *out = nl_column_retain(batch);
cleanup:
    nl_column_release(batch);
    return status;
}

static void imported_close(nl_stream *stream)
{
    imported *in = (imported *)stream;
    if (in->array.release) in->array.release(&in->array);
    in->source.release(&in->source);
    nl_foreign_forget(&in->type);
    nl_field_free(in->schema);
    nl_arena_free(&in->arena);
    free(in);
}

nilas_status nl_stream_import_take(struct ArrowArrayStream *source, nl_stream **out, nilas_error *err)
{
    if (!source || !source->release)
        return nl_fail(err, NILAS_INVALID, "the Arrow stream has been consumed already");
    imported *in = calloc(1, sizeof *in);
    if (!in) {
        source->release(source);
        return nl_no_memory(err);
    }
    in->source = *source;
    source->release = NULL;
    struct ArrowSchema schema = {0};
    int code = in->source.get_schema(&in->source, &schema);
    nilas_status status = code ? source_failed(&in->source, code, err)
                               : nl_foreign_describe(&schema, &in->arena, &in->type, &in->schema, err);
    if (!code && schema.release) schema.release(&schema);
    in->stream = (nl_stream){in->schema, imported_next, imported_close};
    if (status == NILAS_OK)
        *out = &in->stream;
    else
        imported_close(&in->stream);
    return status;
}
