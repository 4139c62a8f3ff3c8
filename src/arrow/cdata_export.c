/* Streams out through the C data interface. Each exported array holds its column, so a consumer may move
 * children out and keep them for as long as it likes. */
#include <stdio.h>

#include "arrow/cdata.h"

typedef struct schema_parts {
    char format[32];
    nl_buf metadata;
    char *name;
    struct ArrowSchema **pointers;
    struct ArrowSchema children[];
} schema_parts;

static void release_schema(struct ArrowSchema *schema)
{
    schema_parts *parts = schema->private_data;
    for (int64_t i = 0; i < schema->n_children; i++)
        if (parts->children[i].release) parts->children[i].release(&parts->children[i]);
    nl_buf_free(&parts->metadata);
    free(parts->name);
    free((void *)parts->pointers);
    free(parts);
    schema->release = NULL;
}

static void put_pair(nl_buf *metadata, const char *key, const char *value)
{
    nl_buf_put_u32(metadata, (uint32_t)strlen(key));
    nl_buf_put_str(metadata, key);
    nl_buf_put_u32(metadata, (uint32_t)strlen(value));
    nl_buf_put_str(metadata, value);
}

static void describe(const nl_field *field, schema_parts *parts)
{
    static const char *const formats[] = {[NL_UNKNOWN] = "n",
                                          [NL_BOOL] = "b",
                                          [NL_INT] = "i",
                                          [NL_LONG] = "l",
                                          [NL_FLOAT] = "f",
                                          [NL_DOUBLE] = "g",
                                          [NL_DATE] = "tdD",
                                          [NL_TIME] = "ttu",
                                          [NL_TIMESTAMP] = "tsu:",
                                          [NL_TIMESTAMPTZ] = "tsu:UTC",
                                          [NL_TIMESTAMP_NS] = "tsn:",
                                          [NL_TIMESTAMPTZ_NS] = "tsn:UTC",
                                          [NL_UUID] = "w:16",
                                          [NL_STRING] = "u",
                                          [NL_BINARY] = "z",
                                          [NL_GEOMETRY] = "z",
                                          [NL_GEOGRAPHY] = "z",
                                          [NL_VARIANT] = "+s",
                                          [NL_STRUCT] = "+s",
                                          [NL_LIST] = "+l",
                                          [NL_MAP] = "+m"};
    if (field->kind == NL_DECIMAL)
        snprintf(parts->format, sizeof parts->format, "d:%d,%d", field->precision, field->scale);
    else if (field->kind == NL_FIXED)
        snprintf(parts->format, sizeof parts->format, "w:%d", field->length);
    else
        snprintf(parts->format, sizeof parts->format, "%s", formats[field->kind]);
    if (field->kind != NL_UUID) return;
    nl_buf_put_u32(&parts->metadata, 2);
    put_pair(&parts->metadata, "ARROW:extension:name", "arrow.uuid");
    put_pair(&parts->metadata, "ARROW:extension:metadata", "");
}

/* Release `out` after a failure too, if it has a `release`. Arrow puts a struct between a map and its two. */
static bool export_field(const nl_field *field, struct ArrowSchema *out)
{
    nl_field entries = {.name = (char *)"entries",
                        .kind = NL_STRUCT,
                        .required = true,
                        .children = field->children,
                        .child_count = field->child_count};
    size_t count = field->kind == NL_MAP ? 1 : field->child_count;
    schema_parts *parts = calloc(1, sizeof *parts + count * sizeof *out);
    if (!parts) return false;
    describe(field, parts);
    parts->name = strdup(field->name);
    parts->pointers = (struct ArrowSchema **)calloc(count + 1, sizeof(struct ArrowSchema *));
    *out = (struct ArrowSchema){.format = parts->format,
                                .name = parts->name,
                                .metadata = (const char *)parts->metadata.data,
                                .flags = field->required ? 0 : ARROW_FLAG_NULLABLE,
                                .n_children = (int64_t)count,
                                .children = parts->pointers,
                                .release = release_schema,
                                .private_data = parts};
    if (!parts->name || !parts->pointers || parts->metadata.failed) return false;
    for (size_t i = 0; i < count; i++) {
        parts->pointers[i] = &parts->children[i];
        if (!export_field(field->kind == NL_MAP ? &entries : field->children[i], &parts->children[i]))
            return false;
    }
    if (field->kind == NL_MAP) parts->children[0].children[0]->flags = 0;
    return true;
}

typedef struct array_parts {
    nl_column *column;
    const void *buffers[3];
    struct ArrowArray **pointers;
    struct ArrowArray children[];
} array_parts;

static void release_array(struct ArrowArray *array)
{
    array_parts *parts = array->private_data;
    for (int64_t i = 0; i < array->n_children; i++)
        if (parts->children[i].release) parts->children[i].release(&parts->children[i]);
    nl_column_release(parts->column);
    free((void *)parts->pointers);
    free(parts);
    array->release = NULL;
}

static int64_t list_buffers(const nl_column *column, const void **buffers)
{
    static const int64_t nothing[2]; /* Some consumers refuse a null pointer, even for no bytes. */
    int64_t count = 0;
    if (column->kind != NL_UNKNOWN) buffers[count++] = column->null_count ? column->validity.data : NULL;
    if (nl_kind_has_offsets(column->kind)) buffers[count++] = column->offsets.data;
    if (column->kind != NL_UNKNOWN && !nl_kind_is_nested(column->kind))
        buffers[count++] = column->data.data ? column->data.data : (const void *)nothing;
    return count;
}

/* With `entries`, it is the struct inside the map `column` that is exported. */
static bool export_column(const nl_column *column, bool entries, struct ArrowArray *out)
{
    bool wraps = column->kind == NL_MAP && !entries;
    size_t count = wraps ? 1 : column->child_count;
    array_parts *parts = calloc(1, sizeof *parts + count * sizeof *out);
    if (!parts) return false;
    parts->column = nl_column_retain(column);
    parts->pointers = (struct ArrowArray **)calloc(count + 1, sizeof(struct ArrowArray *));
    *out = (struct ArrowArray){.length = (int64_t)(entries ? column->children[0]->length : column->length),
                               .null_count = entries ? 0 : (int64_t)column->null_count,
                               .n_buffers = entries ? 1 : list_buffers(column, parts->buffers),
                               .buffers = parts->buffers,
                               .n_children = (int64_t)count,
                               .children = parts->pointers,
                               .release = release_array,
                               .private_data = parts};
    for (size_t i = 0; parts->pointers && i < count; i++) {
        parts->pointers[i] = &parts->children[i];
        if (!export_column(wraps ? column : column->children[i], wraps, &parts->children[i])) return false;
    }
    return parts->pointers;
}

typedef struct exported {
    nl_stream *rows;
    bool ended;
    nilas_error error;
} exported;

static int errno_of(nilas_status status)
{
    switch (status) {
    case NILAS_OK: return 0;
    case NILAS_NO_MEMORY: return ENOMEM;
    case NILAS_CANCELLED: return ECANCELED;
    case NILAS_UNSUPPORTED: return ENOSYS;
    case NILAS_INVALID: return EINVAL;
    default: return EIO;
    }
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    exported *state = stream->private_data;
    out->release = NULL;
    if (export_field(state->rows->schema, out)) {
        out->flags = 0;
        return 0;
    }
    if (out->release) out->release(out);
    return errno_of(nl_no_memory(&state->error));
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    exported *state = stream->private_data;
    nl_column *batch = NULL;
    out->release = NULL;
    if (!state->ended && state->error.status == NILAS_OK)
        state->error.status = nl_stream_next(state->rows, &batch, &state->error);
    state->ended = !batch;
    if (batch && !export_column(batch, false, out)) {
        if (out->release) out->release(out);
        state->error.status = nl_no_memory(&state->error);
    }
    nl_column_release(batch);
    return errno_of(state->error.status);
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    const exported *state = stream->private_data;
    return state->error.status == NILAS_OK ? NULL : state->error.message;
}

static void release_stream(struct ArrowArrayStream *stream)
{
    exported *state = stream->private_data;
    nl_stream_close(state->rows);
    free(state);
    stream->release = NULL;
}

nilas_status nl_stream_export_take(nl_stream *stream, struct ArrowArrayStream *out, nilas_error *err)
{
    exported *state = calloc(1, sizeof *state);
    if (!state) {
        nl_stream_close(stream);
        return nl_no_memory(err);
    }
    state->rows = stream;
    *out = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, state};
    return NILAS_OK;
}
