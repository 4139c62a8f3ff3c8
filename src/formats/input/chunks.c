#include "formats/input/chunks.h"

#include "base/str.h"

#define CHUNK_BYTES ((size_t)1020 * 1024)
#define FAR_OFFSET ((uint64_t)4 << 20)
#define SMALLEST_CHUNK ((size_t)64)
#define TAIL_BYTES ((size_t)2048)
#define FOOTER_BYTES ((size_t)64 * 1024)

size_t nl_chunk_bytes(const nl_ctx *ctx, size_t field_count)
{
    /* A short row still takes a slot in every column. */
    size_t affordable = ctx->memory_bytes / NL_MAX(field_count, (size_t)128);
    return NL_MAX(NL_MIN(affordable, CHUNK_BYTES), SMALLEST_CHUNK);
}

size_t nl_chunk_window(const nl_ctx *ctx)
{
    return NL_MIN(2 * (size_t)ctx->threads, NL_MAX(ctx->memory_bytes / (4 * CHUNK_BYTES), (size_t)2));
}

nilas_status nl_chunker_start(nl_chunker *chunker, const nl_input_files *files, nl_input_file *file,
                              size_t chunk_bytes, nilas_error *err)
{
    bool ended;
    nl_chunker_reset(chunker);
    *chunker = (nl_chunker){.file = file, .offset = file->start, .chunk_bytes = chunk_bytes};
    chunker->tail_bytes = files->settings.footer_lines ? FOOTER_BYTES : NL_MIN(TAIL_BYTES, chunk_bytes);
    NL_TRY(nl_input_file_open_text(files->ctx, file, &chunker->bytes, err));
    NL_TRY(nl_input_bytes_read(chunker->bytes, (size_t)file->start, &chunker->rest, &ended, err));
    if (chunker->rest.len < file->start)
        return nl_fail(err, NILAS_IO, "%s changed while it was read", file->name);
    chunker->rest.len -= (size_t)file->start;
    memmove(chunker->rest.data, chunker->rest.data + file->start, chunker->rest.len);
    return NILAS_OK;
}

/* Reads until job->buffer starts with whole rows, and sets their length. */
static nilas_status fill(nl_chunker *chunker, nl_chunk_job *job, nilas_error *err)
{
    const nl_input_file *file = chunker->file;
    nl_buf *buffer = &job->buffer;
    for (size_t goal = chunker->chunk_bytes;; goal = NL_MIN(2 * goal, NL_MAX_ROW_BYTES)) {
        size_t missing = goal + chunker->tail_bytes - NL_MIN(buffer->len, goal + chunker->tail_bytes);

        NL_TRY(nl_input_bytes_read(chunker->bytes, missing, buffer, &job->chunk.last, err));
        nl_view text = nl_view_of(buffer->data, buffer->len - (job->chunk.last ? 0 : chunker->tail_bytes));
        if (!job->chunk.last)
            text.len =
                file->format == NL_INPUT_JSON ? nl_jsonl_cut(text) : nl_csv_cut(text, &file->csv.dialect);
        job->chunk.text = text;
        if (text.len || job->chunk.last) return NILAS_OK;
        if (goal == NL_MAX_ROW_BYTES) break;
    }
    nl_error_set(
        err, NILAS_INVALID,
        "a row is longer than the limit of %zu MiB; is a quote or a bracket left open? " NL_OPTION_IS(
            "quote", "none") " takes quotes as plain characters",
        NL_MAX_ROW_BYTES >> 20);
    nl_input_blame(job->files->ctx, file, chunker->offset, err);
    return NILAS_INVALID;
}

/* About how many of the first bytes are ASCII. It takes a fraction as long on the core that has just read
 * them. */
static size_t ascii_prefix(nl_view text)
{
    enum { STEP = 512 };
    size_t at = 0;
    for (; at + STEP <= text.len; at += STEP) {
        uint64_t any = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < STEP; i += sizeof any) any |= nl_load_u64(text.data + at + i);
        if (any & UINT64_C(0x8080808080808080)) break;
    }
    return at;
}

nilas_status nl_chunker_next(nl_chunker *chunker, const nl_input_files *files, const nl_conversion *plan,
                             nl_chunk_job **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_chunk_job *job = calloc(1, sizeof *job);
    NL_TRY_ALLOC(job);
    *job =
        (nl_chunk_job){.files = files, .file = chunker->file, .plan = plan, .chunk.offset = chunker->offset};
    NL_CHECK(nl_ctx_check(files->ctx, err));
    size_t expected = chunker->chunk_bytes + chunker->tail_bytes;
    NL_CHECK_ALLOC(nl_buf_reserve(&job->buffer, (size_t)NL_MIN(expected, chunker->file->size)));
    nl_buf_put_view(&job->buffer, nl_buf_view(&chunker->rest));
    NL_CHECK_ALLOC(!job->buffer.failed);
    NL_CHECK(fill(chunker, job, err));
    size_t len = job->chunk.text.len;
    chunker->rest.len = 0;
    nl_buf_put(&chunker->rest, job->buffer.data + len, job->buffer.len - len);
    NL_CHECK_ALLOC(!chunker->rest.failed);
    job->buffer.data[len] = 0;
    job->ascii_bytes = ascii_prefix(job->chunk.text);
    job->position = nl_input_bytes_position(chunker->bytes);
    chunker->offset += len;
    if (job->chunk.last) nl_chunker_reset(chunker);
    *out = job;
    job = NULL;
cleanup:
    nl_chunk_job_free(job);
    return status;
}

nilas_status nl_chunk_job_push_take(nl_pipeline *pipeline, nl_chunk_job *job, nilas_error *err)
{
    nilas_status status = nl_pipeline_push(pipeline, nl_chunk_job_run, job, err);
    if (status != NILAS_OK) nl_chunk_job_free(job);
    return status;
}

void nl_chunker_reset(nl_chunker *chunker)
{
    nl_input_bytes_close(chunker->bytes);
    nl_buf_free(&chunker->rest);
    *chunker = (nl_chunker){0};
}

static nilas_status parse(nl_chunk_job *job, nilas_error *err)
{
    const nl_input_file *file = job->file;
    const nl_text_settings *settings = &job->files->settings;
    bool json = file->format == NL_INPUT_JSON;
    if (!job->plan && json)
        return nl_jsonl_survey(&job->chunk, &file->json, settings, &job->guess, &job->rows, &job->fault, err);
    if (!job->plan)
        return nl_csv_survey(&job->chunk, &file->csv, settings, &job->guess, &job->rows, &job->fault, err);
    NL_TRY_ALLOC(job->batch = nl_column_new(job->plan->field));
    if (json) return nl_jsonl_read(&job->chunk, &file->json, job->plan, job->batch, &job->fault, err);
    return nl_csv_read(&job->chunk, &file->csv, job->plan, job->batch, &job->tally, &job->fault, err);
}

nilas_status nl_chunk_job_run(void *arg, nilas_error *err)
{
    nl_chunk_job *job = arg;
    size_t valid = job->ascii_bytes;
    valid += nl_utf8_valid_len(nl_view_of(job->chunk.text.data + valid, job->chunk.text.len - valid));
    job->not_utf8 = valid < job->chunk.text.len;
    if (job->not_utf8) {
        job->fault = (nl_fault){job->chunk.offset + valid, true};
        return nl_fail(err, NILAS_INVALID,
                       "this is not UTF-8; name the encoding with " NL_OPTION("encoding"));
    }
    nilas_status status = parse(job, err);
    nl_buf_free(&job->buffer);
    return status;
}

void nl_chunk_job_free(void *arg)
{
    nl_chunk_job *job = arg;
    if (!job) return;
    nl_buf_free(&job->buffer);
    nl_column_release(job->batch);
    nl_csv_tally_reset(&job->tally);
    nl_guess_reset(&job->guess);
    free(job);
}

nilas_status nl_chunk_job_absorb(nl_chunk_job *job, nilas_status status, bool *start_over, nilas_error *err)
{
    nl_input_file *file = job->file;
    *start_over = job->not_utf8 && !file->encoding && !job->files->options.encoding;
    if (*start_over) return nl_input_reconsider_encoding(job->files, file, err);
    if (status == NILAS_INVALID) nl_input_blame(job->files->ctx, file, job->fault.offset, err);
    NL_TRY(status);
    NL_TRY_ALLOC(nl_guess_merge(&file->guess, &job->guess));
    if (nl_guess_size(&file->guess) > NL_MAX_FIELDS)
        return nl_fail(err, NILAS_INVALID, "%s: the rows have more than %d different nested keys", file->name,
                       NL_MAX_FIELDS);
    file->rows += job->rows;
    file->surveyed = job->chunk.last;
    return NILAS_OK;
}

/* Passes over the chunks that end before `offset`. After a very long row it may pass that too. */
static nilas_status skip_to(nl_chunker *chunker, const nl_input_files *files, uint64_t row_offset,
                            uint64_t offset, nilas_error *err)
{
    if (row_offset && nl_input_bytes_seek(chunker->bytes, row_offset)) {
        chunker->offset = row_offset;
        chunker->rest.len = 0;
    }
    while (chunker->bytes && chunker->offset + 2 * chunker->chunk_bytes < offset) {
        nl_chunk_job *job = NULL;
        NL_TRY(nl_chunker_next(chunker, files, NULL, &job, err));
        nl_chunk_job_free(job);
    }
    return NILAS_OK;
}

/* One attempt, which ends early if the encoding turns out to be another. */
static nilas_status survey_once(const nl_input_files *files, nl_input_file *file, uint64_t row_offset,
                                uint64_t offset, uint64_t done_bytes, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_chunker chunker = {0};
    void *popped = NULL;
    nl_pipeline *pipeline = nl_pipeline_new(files->ctx);
    NL_TRY_ALLOC(pipeline);
    NL_CHECK(nl_chunker_start(&chunker, files, file, nl_chunk_bytes(files->ctx, 0), err));
    NL_CHECK(skip_to(&chunker, files, row_offset, offset, err));
    if (!chunker.bytes) goto cleanup;
    for (bool start_over = false; !file->surveyed && !start_over;) {
        while (chunker.bytes && nl_pipeline_len(pipeline) < nl_chunk_window(files->ctx)) {
            nl_chunk_job *job = NULL;
            NL_CHECK(nl_chunker_next(&chunker, files, NULL, &job, err));
            NL_CHECK(nl_chunk_job_push_take(pipeline, job, err));
        }
        nl_chunk_job_free(popped);
        status = nl_pipeline_pop(pipeline, &popped, err);
        if (status != NILAS_OK) {
            /* The other jobs read the file's layout, which is about to change. */
            nl_pipeline_free(pipeline, nl_chunk_job_free);
            pipeline = NULL;
        }
        NL_CHECK(nl_chunk_job_absorb(popped, status, &start_over, err));
        nl_ctx_progress(files->ctx, "checking types", "bytes",
                        done_bytes + ((nl_chunk_job *)popped)->position, files->size);
    }
cleanup:
    if (pipeline) nl_pipeline_free(pipeline, nl_chunk_job_free);
    nl_chunk_job_free(popped);
    nl_chunker_reset(&chunker);
    return status;
}

nilas_status nl_input_survey(const nl_input_files *files, nl_input_file *file, uint64_t done_bytes,
                             nilas_error *err)
{
    while (!file->surveyed) {
        nl_guess_reset(&file->guess);
        file->rows = 0;
        NL_TRY(survey_once(files, file, 0, 0, done_bytes, err));
    }
    return NILAS_OK;
}

nilas_status nl_input_survey_rest(const nl_input_files *files, nl_input_file *file, uint64_t row_offset,
                                  uint64_t offset, uint64_t done_bytes, nilas_error *err)
{
    if (offset < FAR_OFFSET) return nl_input_survey(files, file, done_bytes, err);
    for (size_t i = 0; i < file->guess.members.len; i++) {
        nl_guess *column = nl_guess_at(&file->guess, i);
        uint64_t like_first =
            column->text_count ? column->typed_count : column->typed_count * (offset / CHUNK_BYTES);
        column->typed_count = (uint32_t)NL_MIN(like_first, (uint64_t)INT32_MAX);
    }
    const char *encoding = file->encoding;
    NL_TRY(survey_once(files, file, row_offset, offset, done_bytes, err));
    file->surveyed = false;
    return file->encoding == encoding ? NILAS_OK : nl_input_survey(files, file, done_bytes, err);
}
