/* Decoding a file's row groups on the pool, ahead of the caller.
 *
 * A lane is one leaf of one row group; it yields its rows in order, a piece at a time. A job is a run of
 * lanes that is worth a task. Several groups are open at once, because one column often holds most of the
 * work. While a job is busy its task owns the job and its lanes' `leaf`, `rows_read` and `fresh`; the
 * caller's thread owns everything else. */
#include "base/pool.h"
#include "formats/parquet/leaf.h"
#include "formats/parquet/pages.h"
#include "formats/parquet/project.h"
#include "formats/parquet/sizes.h"

#define REMOTE_THREADS 8
#define WIDE_GROUP_BYTES (2 * NL_PQ_BATCH_BYTES)

typedef struct lane {
    const nl_pq_node *node;
    size_t max_bytes; /* Of a piece. */
    nl_pq_leaf *leaf;
    int64_t rows_read;
    NL_VEC(nl_column *) fresh;
    bool wanted;
    NL_VEC(nl_column *) pieces;
    size_t rows_taken; /* From the first piece. */
} lane;

typedef struct job {
    struct group *group;
    lane *lanes;
    size_t lane_count;
    uint64_t fetch_end; /* Of a remote range that `fetched` is to hold, or 0. */
    nl_pq_span fetched;
    bool busy;
} job;

typedef struct group {
    struct group *next;
    const nl_parquet_reader *reader;
    size_t index;
    int64_t rows;
    int64_t rows_given;
    size_t batch_rows;
    size_t bytes; /* A guess at its decoded size. */
    bool is_wide; /* It has hundreds of columns, and so work enough for every thread. */
    lane *lanes;
    job *jobs;
    size_t job_count;
} group;

typedef struct file_stream {
    nl_stream base;
    nl_ctx *ctx;
    nl_ctx workers; /* Its threads also cover the time spent waiting for a remote file. */
    nl_parquet_reader *reader;
    nl_pq_projection projection;
    NL_VEC(size_t) chosen;
    size_t opened; /* How many of `chosen`. */
    group *first;
    size_t open_count;
    size_t ahead_bytes; /* Of pieces decoded or being decoded, and not yet given. */
    nl_pipeline *pipeline;
    nl_column **chains; /* One for each lane. */
} file_stream;

static nilas_status read_piece(const job *work, lane *from, nilas_error *err)
{
    const group *in = work->group;
    const nl_pq_span *loaded = work->fetch_end ? &work->fetched : &in->reader->tail;
    if (!from->leaf) NL_TRY(nl_pq_leaf_open(in->reader, in->index, from->node, loaded, &from->leaf, err));
    /* Lanes end their pieces at the same rows, so that batches need no copy. */
    int64_t rows = (int64_t)in->batch_rows - from->rows_read % (int64_t)in->batch_rows;
    rows = NL_MIN(rows, in->rows - from->rows_read);
    NL_TRY_ALLOC(NL_VEC_RESERVE(&from->fresh, 1));
    NL_TRY(
        nl_pq_leaf_read(from->leaf, (size_t)rows, from->max_bytes, &from->fresh.items[from->fresh.len], err));
    from->rows_read += (int64_t)from->fresh.items[from->fresh.len++]->length;
    if (from->rows_read < in->rows) return NILAS_OK;
    nl_pq_leaf_close(from->leaf);
    from->leaf = NULL;
    return NILAS_OK;
}

static nilas_status run_job(void *arg, nilas_error *err)
{
    job *work = arg;
    const nl_parquet_reader *reader = work->group->reader;
    nl_pq_span *fetched = &work->fetched;
    if (work->fetch_end && !fetched->bytes.len)
        NL_TRY(nl_file_read_append(reader->file, fetched->offset, work->fetch_end - fetched->offset,
                                   &fetched->bytes, err));
    for (lane *from = work->lanes; from < work->lanes + work->lane_count; from++) {
        nilas_status status = from->wanted ? read_piece(work, from, err) : NILAS_OK;
        /* By the next batch, the other columns would have pushed this page out of the CPU's cache. */
        while (status == NILAS_OK && work->group->is_wide && from->leaf && nl_pq_leaf_holds_rest(from->leaf))
            status = read_piece(work, from, err);
        if (status == NILAS_OK) continue;
        nl_pq_blame(err, from->node);
        nl_error_prefix(err, "%s: row group %zu", reader->file->location, work->group->index);
        return status;
    }
    return NILAS_OK;
}

/* Whether one request can fetch the chunk together with the job's others. */
static bool extend_fetch(job *work, const nl_pq_node *node)
{
    const nl_parquet_reader *reader = work->group->reader;
    const nl_pq_chunk *chunk = nl_pq_chunk_at(reader, work->group->index, node);
    return (!work->lane_count || work->fetch_end) &&
           nl_pq_join_fetch(reader, chunk, &work->fetched.offset, &work->fetch_end);
}

static void plan_jobs(group *in, const nl_pq_projection *projection, size_t threads)
{
    size_t count = projection->leaves.len;
    for (size_t i = 0; i < count; i++)
        in->bytes += nl_pq_guess_bytes(in->reader, in->index, projection->leaves.items[i]);
    in->batch_rows = nl_pq_batch_rows(in->bytes, (size_t)in->rows);
    in->is_wide = in->bytes >= WIDE_GROUP_BYTES && count >= 16 * threads;

    bool remote = in->reader->file->remote && in->reader->tail.offset > 0;
    size_t batches = ((size_t)in->rows - 1) / in->batch_rows + 1;
    size_t least_bytes =
        NL_MAX(NL_PQ_JOB_BYTES, in->bytes / batches / NL_MAX(NL_PQ_JOBS_PER_THREAD * threads, 32));
    job *work = NULL;
    for (size_t i = 0, job_bytes = 0; i < count; i++) {
        const nl_pq_node *node = projection->leaves.items[i];
        size_t piece_bytes = nl_pq_guess_bytes(in->reader, in->index, node) / batches;
        in->lanes[i].node = node;
        in->lanes[i].max_bytes = nl_pq_piece_limit(piece_bytes, count);
        if (!work || (remote ? !extend_fetch(work, node) : job_bytes >= least_bytes)) {
            work = &in->jobs[in->job_count++];
            *work = (job){.group = in, .lanes = &in->lanes[i]};
            if (remote) extend_fetch(work, node);
            job_bytes = 0;
        }
        work->lane_count++;
        job_bytes += piece_bytes;
    }
}

static void free_group(group *in)
{
    for (job *work = in->jobs; work < in->jobs + in->job_count; work++) {
        for (lane *from = work->lanes; from < work->lanes + work->lane_count; from++) {
            nl_pq_leaf_close(from->leaf);
            for (size_t i = 0; i < from->fresh.len; i++) nl_column_release(from->fresh.items[i]);
            free((void *)from->fresh.items);
            for (size_t i = 0; i < from->pieces.len; i++) nl_column_release(from->pieces.items[i]);
            free((void *)from->pieces.items);
        }
        nl_buf_free(&work->fetched.bytes);
    }
    free(in->lanes);
    free(in->jobs);
    free(in);
}

static nilas_status open_group(file_stream *stream, group **link, nilas_error *err)
{
    group *in = *link = calloc(1, sizeof *in);
    NL_TRY_ALLOC(in);
    stream->open_count++;
    in->reader = stream->reader;
    in->index = stream->chosen.items[stream->opened++];
    in->rows = stream->reader->groups.items[in->index].rows;
    in->lanes = calloc(stream->projection.leaves.len + 1, sizeof *in->lanes);
    in->jobs = calloc(stream->projection.leaves.len + 1, sizeof *in->jobs);
    NL_TRY_ALLOC(in->lanes && in->jobs);
    plan_jobs(in, &stream->projection, (size_t)stream->workers.threads);
    return NILAS_OK;
}

/* What a busy job counts for in `ahead_bytes`. */
static size_t job_share(const job *work)
{
    const group *in = work->group;
    size_t batch_bytes = (in->bytes / (size_t)in->rows + 1) * NL_MIN(in->batch_rows, (size_t)in->rows);
    return batch_bytes / in->job_count +
           (size_t)(work->fetch_end ? work->fetch_end - work->fetched.offset : 0);
}

static bool has_room(const file_stream *stream)
{
    size_t per_thread = stream->workers.threads > 1 ? NL_PQ_BATCH_BYTES : 0;
    return stream->ahead_bytes <
           NL_MIN(stream->ctx->memory_bytes / 2, per_thread * (size_t)stream->workers.threads);
}

static nilas_status collect(file_stream *stream, job *work, nilas_error *err)
{
    work->busy = false;
    stream->ahead_bytes -= job_share(work);
    for (lane *from = work->lanes; from < work->lanes + work->lane_count; from++) {
        if (!from->fresh.len) continue;
        NL_TRY_ALLOC(NL_VEC_RESERVE(&from->pieces, from->fresh.len));
        for (size_t i = 0; i < from->fresh.len; i++) {
            from->pieces.items[from->pieces.len++] = from->fresh.items[i];
            stream->ahead_bytes += nl_column_size(from->fresh.items[i]);
        }
        from->fresh.len = 0;
    }
    return NILAS_OK;
}

static nilas_status start_job(file_stream *stream, job *work, nilas_error *err)
{
    if (work->busy) return NILAS_OK;
    bool any = false;
    bool room = has_room(stream);
    for (lane *from = work->lanes; from < work->lanes + work->lane_count; from++) {
        bool needed_now = work->group == stream->first && !from->pieces.len;
        from->wanted = from->rows_read < work->group->rows && (room || needed_now);
        any |= from->wanted;
    }
    if (!any) return NILAS_OK;
    work->busy = true;
    stream->ahead_bytes += job_share(work);
    if (stream->pipeline) return nl_pipeline_push(stream->pipeline, run_job, work, err);
    NL_TRY(run_job(work, err));
    return collect(stream, work, err);
}

/* Each open lane holds a page. So the group after a wide one waits until that is read. */
static bool holds_up_next(const group *in)
{
    if (!in->is_wide || in->reader->file->remote) return false;
    for (const job *work = in->jobs; work < in->jobs + in->job_count; work++)
        if (work->busy || work->lanes->rows_read < in->rows) return true;
    return false;
}

/* Starts what the next batch needs, and what else there is room for. */
static nilas_status start_jobs(file_stream *stream, nilas_error *err)
{
    size_t max_open = (size_t)stream->workers.threads * 2;
    for (group **link = &stream->first; link == &stream->first || has_room(stream); link = &(*link)->next) {
        if (!*link && (stream->opened == stream->chosen.len || stream->open_count >= max_open)) break;
        if (!*link) NL_TRY(open_group(stream, link, err));
        for (size_t i = 0; i < (*link)->job_count; i++) NL_TRY(start_job(stream, &(*link)->jobs[i], err));
        if (holds_up_next(*link)) break;
    }
    return NILAS_OK;
}

/* How many rows every lane has ready. */
static size_t rows_ready(const group *in, size_t lane_count)
{
    size_t rows = (size_t)NL_MIN((int64_t)in->batch_rows, in->rows - in->rows_given);
    for (const lane *from = in->lanes; rows && from < in->lanes + lane_count; from++)
        rows = from->pieces.len ? NL_MIN(rows, from->pieces.items[0]->length - from->rows_taken) : 0;
    return rows;
}

static nl_column *take_rows(file_stream *stream, lane *from, size_t rows)
{
    nl_column *piece = from->pieces.items[0];
    nl_column *chain = nl_column_slice(piece, from->rows_taken, rows);
    from->rows_taken += rows;
    if (from->rows_taken < piece->length) return chain;
    stream->ahead_bytes -= nl_column_size(piece);
    nl_column_release(piece);
    from->rows_taken = 0;
    memmove((void *)from->pieces.items, (void *)(from->pieces.items + 1),
            --from->pieces.len * sizeof(nl_column *));
    return chain;
}

static nilas_status give_batch(file_stream *stream, size_t rows, nl_column **out, nilas_error *err)
{
    group *in = stream->first;
    size_t count = stream->projection.leaves.len;
    bool taken = true;
    for (size_t i = 0; i < count; i++)
        taken &= (stream->chains[i] = take_rows(stream, &in->lanes[i], rows)) != NULL;
    nilas_status status =
        taken ? nl_pq_join(&stream->projection, stream->chains, rows, out, err) : nl_no_memory(err);
    for (size_t i = 0; i < count; i++) nl_column_release(stream->chains[i]);
    if (status != NILAS_OK)
        nl_error_prefix(err, "%s: row group %zu", stream->reader->file->location, in->index);
    in->rows_given += (int64_t)rows;
    if (in->rows_given < in->rows) return status;
    stream->first = in->next;
    stream->open_count--;
    free_group(in);
    return status;
}

static nilas_status stream_next(nl_stream *base, nl_column **out, nilas_error *err)
{
    file_stream *stream = (file_stream *)base;
    NL_TRY(nl_ctx_check(stream->ctx, err));
    for (;;) {
        NL_TRY(start_jobs(stream, err));
        if (!stream->first) return NILAS_OK;
        size_t rows = rows_ready(stream->first, stream->projection.leaves.len);
        if (rows) return give_batch(stream, rows, out, err);
        void *work = NULL;
        NL_TRY(nl_pipeline_pop(stream->pipeline, &work, err));
        NL_TRY(collect(stream, work, err));
    }
}

static void stream_close(nl_stream *base)
{
    file_stream *stream = (file_stream *)base;
    nl_pipeline_free(stream->pipeline, NULL);
    for (group *in = stream->first, *next; in; in = next) {
        next = in->next;
        free_group(in);
    }
    nl_pq_projection_free(&stream->projection);
    nl_parquet_close(stream->reader);
    free(stream->chosen.items);
    free((void *)stream->chains);
    free(stream);
}

static nilas_status choose_groups(file_stream *stream, const size_t *groups, size_t count, nilas_error *err)
{
    const nl_parquet_reader *reader = stream->reader;
    size_t bytes = 0;
    for (size_t i = 0; i < (groups ? count : reader->groups.len); i++) {
        group in = {.reader = reader, .index = groups ? groups[i] : i};
        if (in.index >= reader->groups.len)
            return nl_fail(err, NILAS_INVALID, "there is no row group %zu", in.index);
        if (!reader->groups.items[in.index].rows) continue;
        NL_TRY_ALLOC(NL_VEC_PUSH(&stream->chosen, in.index));
        for (size_t j = 0; j < stream->projection.leaves.len && bytes < NL_PQ_JOB_BYTES; j++)
            bytes += nl_pq_guess_bytes(reader, in.index, stream->projection.leaves.items[j]);
    }
    if (bytes >= NL_PQ_JOB_BYTES) NL_TRY_ALLOC(stream->pipeline = nl_pipeline_new(&stream->workers));
    return NILAS_OK;
}

nilas_status nl_parquet_read(nl_ctx *ctx, nl_parquet_reader *reader, const nl_field *projection,
                             const size_t *groups, size_t group_count, nl_stream **out, nilas_error *err)
{
    file_stream *stream = calloc(1, sizeof *stream);
    NL_TRY_ALLOC(stream);
    atomic_fetch_add(&reader->holders, 1);
    stream->ctx = ctx;
    stream->workers.threads = NL_MAX(ctx->threads, reader->file->remote ? REMOTE_THREADS : 1);
    stream->reader = reader;
    nilas_status status = nl_pq_project(&reader->layout, projection, &stream->projection, err);
    if (status == NILAS_OK) status = choose_groups(stream, groups, group_count, err);
    if (status != NILAS_OK) {
        nl_error_prefix(err, "%s", reader->file->location);
        goto cleanup;
    }
    stream->base = (nl_stream){stream->projection.schema, stream_next, stream_close};
    NL_CHECK_ALLOC(stream->chains =
                       (nl_column **)calloc(stream->projection.leaves.len + 1, sizeof(nl_column *)));
    if (stream->pipeline) NL_CHECK(start_jobs(stream, err));
    *out = &stream->base;
    return NILAS_OK;
cleanup:
    stream_close(&stream->base);
    return status;
}
