/* One pass over the rows of all files, in order. Chunks of text files follow each other through one
 * pipeline, so small files keep all cores busy too. */
#include "arrow/cast.h"
#include "formats/input/chunks.h"
#include "formats/input/fetch.h"
#include "formats/input/repeat.h"
#include "formats/parquet/reader.h"

/* With its columns, such a chunk stays in a core's own cache. Of wider rows it would hold too few. */
#define NARROW_CHUNK_BYTES ((size_t)508 * 1024)
#define NARROW_FIELDS 64
#define END_BYTES ((size_t)64 << 10)
#define LONG_FILE_BYTES ((uint64_t)4 << 20)

typedef struct pass {
    nl_stream stream;
    nl_input_files *files;
    const nl_input_layout *layout;
    const nl_input_repeat *repeat;
    nl_pass_finish_fn finish;
    void *arg;

    size_t started; /* Files; the last of them feeds `chunker` or `parquet`. */
    nl_chunker chunker;
    nl_arena arena;
    nl_conversion *short_plan; /* For the repeated rows of the chunker's file, or NULL. */
    nl_input_fetcher fetcher;
    nl_pipeline *pipeline;
    nl_stream *parquet;
    uint64_t parquet_rows;
    uint64_t done_bytes; /* Of the files whose rows are all out. */
    uint64_t done_rows;
    nl_pass_fault failure;
} pass;

static const nl_file_plan *plan_of(const pass *self, const nl_input_file *file)
{
    return &self->layout->plans[file - self->files->list.items];
}

static nilas_status set_folder_column(const nl_conversion *plan, const char *text, nl_column **column,
                                      size_t rows, nilas_error *err)
{
    nl_arena arena = {0};
    nl_value value = {.kind = *text ? NL_STRING : NL_UNKNOWN, .bytes = nl_view_str(text)};
    nilas_status status = NILAS_OK;
    if (*text && plan->field->kind != NL_STRING)
        NL_CHECK(
            nl_conversion_read(plan, nl_view_str(text), NL_TOKEN_FIELD, &arena, &value, &(nl_fault){0}, err));
    nl_column_release(*column);
    NL_CHECK_ALLOC(*column = nl_column_repeat(plan->field, &value, rows));
cleanup:
    nl_arena_free(&arena);
    return status;
}

static nilas_status add_folder_columns(const pass *self, const nl_input_file *file, nl_column *batch,
                                       nilas_error *err)
{
    const nl_conversion *plan = &plan_of(self, file)->folders;
    for (size_t i = 0; i < plan->member_count; i++) {
        int child = plan->members[i].child;
        if (child < 0 || batch->children[child]->null_count < batch->length) continue;
        nilas_status status = set_folder_column(&plan->children[child], file->folder_values.items[i],
                                                &batch->children[child], batch->length, err);
        if (status != NILAS_OK) nl_error_prefix(err, "the folder of %s", file->name);
        NL_TRY(status);
    }
    return NILAS_OK;
}

static nilas_status start_parquet(pass *self, const nl_input_file *file, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    const nl_conversion *plan = &plan_of(self, file)->columns;
    nl_parquet_reader *reader = NULL;
    nl_field *projection = nl_field_copy(file->parquet_schema);
    NL_TRY_ALLOC(projection);
    for (size_t i = plan->member_count; i-- > 0;) {
        if (plan->members[i].child < 0) nl_field_remove(projection, i);
    }
    NL_CHECK(nl_input_file_open_parquet(self->files, file, NULL, &reader, err));
    NL_CHECK(nl_parquet_read(self->files->ctx, reader, projection, NULL, 0, &self->parquet, err));
    self->parquet_rows = 0;
cleanup:
    nl_parquet_close(reader);
    nl_field_free(projection);
    return status;
}

/* Timestamps with no zone, read as local times of --timezone. */
static nilas_status cast_local(const nl_column *column, const nl_field *to, const nl_zone *zone,
                               nl_column **out, nilas_error *err)
{
    NL_TRY_ALLOC(*out = nl_column_new(to));
    for (size_t row = 0; row < column->length; row++) {
        nl_value value = nl_column_value(column, row);
        nl_value instant = {.kind = nl_value_is_null(&value) ? NL_UNKNOWN : to->kind};
        nl_moment moment = nl_moment_of(column->kind, value.integer);
        char text[NL_VALUE_TEXT_SIZE];
        if (!nl_value_is_null(&value) &&
            !(nl_zone_place(zone, &moment) && nl_moment_value(&moment, to->kind, &instant.integer)))
            return nl_fail(err, NILAS_INVALID,
                           "column '%s': %s is no %s in that time zone; check " NL_OPTION("timezone"),
                           to->name, nl_value_text(NULL, &value, text), nl_kind_name(to->kind));
        NL_TRY_ALLOC(nl_column_append(*out, &instant));
    }
    return NILAS_OK;
}

static nilas_status cast_parquet(const pass *self, const nl_column *column, const nl_field *from,
                                 const nl_field *to, nl_column **out, nilas_error *err)
{
    const nl_zone *zone = self->files->settings.zone;
    if (zone && nl_kind_has_zone(to->kind) && (from->kind == NL_TIMESTAMP || from->kind == NL_TIMESTAMP_NS))
        return cast_local(column, to, zone, out, err);
    return nl_column_cast(column, from, to, self->parquet_rows, out, err);
}

static nilas_status fit_parquet(const pass *self, const nl_input_file *file, const nl_column *read,
                                nl_column *batch, nilas_error *err)
{
    const nl_conversion *plan = &plan_of(self, file)->columns;
    const nl_field *schema = self->stream.schema;
    for (size_t i = 0, source = 0; i < plan->member_count; i++) {
        int child = plan->members[i].child;
        if (child < 0) continue;
        nilas_status status =
            cast_parquet(self, read->children[source], self->parquet->schema->children[source],
                         schema->children[child], &batch->children[child], err);
        if (status != NILAS_OK) nl_error_prefix(err, "%s", file->name);
        NL_TRY(status);
        source++;
    }
    for (size_t i = 0; i < schema->child_count; i++) {
        if (!batch->children[i])
            NL_TRY_ALLOC(batch->children[i] =
                             nl_column_repeat(schema->children[i], &(nl_value){0}, batch->length));
    }
    return add_folder_columns(self, file, batch, err);
}

/* Sets *out to NULL at the end of the file; on failure it may hold a batch to release. */
static nilas_status next_of_parquet(pass *self, nl_column **out, nilas_error *err)
{
    const nl_input_file *file = &self->files->list.items[self->started - 1];
    nl_column *read = NULL;
    NL_TRY(nl_stream_next(self->parquet, &read, err));
    if (!read) {
        nl_stream_close(self->parquet);
        self->parquet = NULL;
        self->done_bytes += file->size;
        return NILAS_OK;
    }
    *out = nl_batch_new(self->stream.schema->child_count, read->length);
    nilas_status status = *out ? fit_parquet(self, file, read, *out, err) : nl_no_memory(err);
    self->parquet_rows += read->length;
    double share = (double)self->parquet_rows / (double)NL_MAX(file->rows, self->parquet_rows);
    nl_ctx_progress(self->files->ctx, "loading", "bytes",
                    self->done_bytes + (uint64_t)(share * (double)file->size), self->files->size);
    nl_column_release(read);
    return status;
}

/* The same for the oldest chunk. */
static nilas_status next_of_text(pass *self, nl_column **out, nilas_error *err)
{
    void *popped = NULL;
    nilas_status status = nl_pipeline_pop(self->pipeline, &popped, err);
    nl_chunk_job *job = popped;
    if (status == NILAS_INVALID)
        self->failure = (nl_pass_fault){job->fault, job->file, job->chunk.offset, self->done_rows};
    NL_CHECK(status);
    if (job->plan != &plan_of(self, job->file)->columns &&
        self->done_rows + job->batch->length > self->repeat->rows)
        NL_CHECK(nl_fail(err, NILAS_IO, "%s changed while it was read", job->file->name));
    NL_CHECK(add_folder_columns(self, job->file, job->batch, err));
    NL_CHECK_ALLOC(nl_csv_tally_add(&job->file->tally, &job->tally));
    nl_ctx_progress(self->files->ctx, "loading", "bytes", self->done_bytes + job->position,
                    self->files->size);
    if (job->chunk.last) self->done_bytes += job->file->size;
    if (job->batch->length) *out = nl_column_retain(job->batch);
cleanup:
    nl_chunk_job_free(job);
    return status;
}

static nilas_status push_chunk(pass *self, nilas_error *err)
{
    const nl_input_file *file = self->chunker.file;
    nl_chunk_job *job = NULL;
    NL_TRY(nl_chunker_next(&self->chunker, self->files, &plan_of(self, file)->columns, &job, err));
    if (self->short_plan && (file != &self->files->list.items[self->repeat->file] ||
                             job->chunk.offset + job->chunk.text.len <= self->repeat->offset))
        job->plan = self->short_plan;
    return nl_chunk_job_push_take(self->pipeline, job, err);
}

static nilas_status start_text(pass *self, nl_input_file *file, nilas_error *err)
{
    nl_input_files *files = self->files;
    const nl_conversion *plan = &plan_of(self, file)->columns;
    self->short_plan = NULL;
    if (self->repeat->rows && file <= &files->list.items[self->repeat->file]) {
        self->short_plan = NL_ARENA_NEW(&self->arena, nl_conversion, 1);
        NL_TRY_ALLOC(self->short_plan &&
                     nl_input_repeat_plan(self->repeat, plan, &self->arena, self->short_plan));
        nl_input_repeat_tally(self->repeat, plan, &file->tally);
    } else {
        nl_csv_tally_reset(&file->tally);
    }
    size_t present = files->settings.ragged ? 0 : file->csv.width;
    size_t absent = self->layout->schema.field_count - NL_MIN(present, self->layout->schema.field_count);
    size_t bytes = nl_chunk_bytes(files->ctx, absent);
    if (self->layout->schema.field_count <= NARROW_FIELDS) bytes = NL_MIN(bytes, NARROW_CHUNK_BYTES);
    return nl_chunker_start(&self->chunker, files, file, bytes, err);
}

/* Fills the pipeline as far as the next Parquet file, and opens that once the pipeline is empty. */
static nilas_status read_ahead(pass *self, nilas_error *err)
{
    nl_input_files *files = self->files;
    while (!self->parquet && nl_pipeline_len(self->pipeline) < nl_chunk_window(files->ctx)) {
        if (self->chunker.bytes) {
            NL_TRY(push_chunk(self, err));
            continue;
        }
        if (self->started == files->list.len) break;
        nl_input_file *file = &files->list.items[self->started];
        if (file->format == NL_INPUT_PARQUET && nl_pipeline_len(self->pipeline)) break;
        NL_TRY(nl_input_fetcher_wait(&self->fetcher, files, self->started++, err));
        if (file->format == NL_INPUT_PARQUET)
            NL_TRY(start_parquet(self, file, err));
        else if (file->format != NL_INPUT_EMPTY)
            NL_TRY(start_text(self, file, err));
    }
    return NILAS_OK;
}

static nilas_status next_batch(pass *self, nl_column **out, nilas_error *err)
{
    while (!*out) {
        NL_TRY(nl_ctx_check(self->files->ctx, err));
        NL_TRY(read_ahead(self, err));
        if (!self->parquet && !nl_pipeline_len(self->pipeline)) return self->finish(self->arg, NULL, err);
        NL_TRY(self->parquet ? next_of_parquet(self, out, err) : next_of_text(self, out, err));
    }
    self->done_rows += (*out)->length;
    return NILAS_OK;
}

static void stop(pass *self)
{
    if (self->pipeline) nl_pipeline_free(self->pipeline, nl_chunk_job_free);
    nl_chunker_reset(&self->chunker);
    nl_input_fetcher_stop(&self->fetcher);
    nl_stream_close(self->parquet);
    self->pipeline = NULL;
    self->parquet = NULL;
}

static nilas_status pass_next(nl_stream *stream, nl_column **out, nilas_error *err)
{
    pass *self = (pass *)stream;
    nilas_status status = next_batch(self, out, err);
    if (status == NILAS_OK) return NILAS_OK;
    nl_column_release(*out);
    *out = NULL;
    stop(self);
    NL_TRY(self->finish(self->arg, &self->failure, err));
    return status;
}

static void pass_close(nl_stream *stream)
{
    stop((pass *)stream);
    nl_arena_free(&((pass *)stream)->arena);
    free(stream);
}

nilas_status nl_input_pass_open(nl_input_files *files, const nl_input_layout *layout,
                                const nl_input_repeat *repeat, nl_pass_finish_fn finish, void *arg,
                                nl_stream **out, nilas_error *err)
{
    pass *self = malloc(sizeof *self);
    NL_TRY_ALLOC(self);
    *self = (pass){{layout->schema.fields, pass_next, pass_close}, files, layout, repeat, finish, arg};
    self->pipeline = nl_pipeline_new(files->ctx);
    if (!self->pipeline) {
        free(self);
        return nl_no_memory(err);
    }
    *out = &self->stream;
    return NILAS_OK;
}

/* False unless the file is plain text, whose end can be read without the rest. */
static bool read_end(const nl_input_files *files, const nl_input_file *file, nl_buf *out)
{
    nl_file *stored = NULL;
    nl_input_bytes *bytes = NULL;
    if (nl_input_file_open(files->ctx, file, &stored, NULL) != NILAS_OK) return false;
    bool read = stored->size > END_BYTES &&
                nl_file_read_append(stored, stored->size - END_BYTES, END_BYTES, out, NULL) == NILAS_OK;
    read &= nl_input_bytes_open_take(files->ctx, stored, NULL, &bytes, NULL) == NILAS_OK &&
            !nl_input_bytes_are_packed(bytes);
    nl_input_bytes_close(bytes);
    return read;
}

bool nl_input_end_misfits(const nl_input_files *files, const nl_input_layout *layout, nl_pass_fault *out)
{
    size_t last = files->list.len - 1;
    nl_input_file *file = &files->list.items[last];
    if (file->format != NL_INPUT_CSV || file->surveyed || file->encoding || file->piece ||
        file->size < LONG_FILE_BYTES)
        return false;
    nl_chunk_job *job = malloc(sizeof *job);
    if (!job) return false;
    *job = (nl_chunk_job){files, file, &layout->plans[last].columns, .chunk.last = true};
    bool misfits = false;
    const uint8_t *line_end =
        read_end(files, file, &job->buffer) ? memchr(job->buffer.data, '\n', END_BYTES) : NULL;
    if (line_end) {
        nilas_error ignored = {0};
        job->buffer.data[END_BYTES] = 0;
        job->chunk.text = nl_view_of(line_end + 1, (size_t)(job->buffer.data + END_BYTES - line_end - 1));
        job->chunk.offset = file->size - job->chunk.text.len;
        misfits = nl_chunk_job_run(job, &ignored) == NILAS_INVALID && job->fault.may_widen;
        *out = (nl_pass_fault){{job->chunk.offset, true}, file};
    }
    nl_chunk_job_free(job);
    return misfits;
}
