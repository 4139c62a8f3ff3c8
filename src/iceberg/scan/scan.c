/* Two pipelines keep the cores busy. One opens the files ahead, with their deletes. The caller's thread pulls
 * raw batches from the oldest open file, which decodes ahead, and the other pipeline fits them. Both are
 * collected in order.
 *
 * Remote files are opened many at a time, and their columns fetched with that, as far as a share of the
 * memory budget reaches. What a file will need is guessed from its size and from the file before. */
#include "base/pool.h"
#include "iceberg/scan/file_scan.h"
#include "io/path.h"
#include "io/remote.h"

#define MAX_OPEN_FILES 32
/* How much larger than its stored bytes a file is expected to be once decoded. */
#define EXPANSION 8
/* What an open remote file holds before any column is fetched. */
#define OPEN_BYTES ((uint64_t)3 * NL_REMOTE_TAIL_BYTES)

/* Counted by the caller's thread alone: once while it is being pulled from, and once for each piece. */
typedef struct opening {
    const nl_scan_job *job;
    size_t task;
    nl_file_scan *file;
    size_t holders;
    uint64_t allowed_bytes; /* To fetch ahead. */
    uint64_t needed_bytes;
} opening;

typedef struct piece {
    opening *from;
    nl_raw_batch raw;
    nl_column *rows;
} piece;

typedef struct scan {
    nl_stream stream;
    nl_scan_job job;
    NL_VEC(size_t) tasks;
    size_t tasks_started;
    size_t tasks_pulled;
    size_t window;
    bool remote;
    nl_ctx opener; /* Remote files are mostly waited for, and an only file is not worth waking a thread. */
    uint64_t ahead_bytes; /* What `openings` may hold of those. */
    double needed_share;  /* Of the latest. */
    nl_pipeline *openings;
    nl_pipeline *pieces;
    opening *current;
    bool has_limit;
    int64_t rows_left;
    nl_scan_stats *stats;
    nilas_error failure; /* Met while reading ahead, and held back until the rows before it are out. */
} scan;

bool nl_scan_add_meta(nl_field *schema, nl_meta_column column)
{
    switch (column) {
    case NL_META_POSITION: return nl_field_add(schema, "_pos", NL_LONG, column, true);
    case NL_META_ROW_ID: return nl_field_add(schema, "_row_id", NL_LONG, column, false);
    case NL_META_LAST_UPDATED:
        return nl_field_add(schema, "_last_updated_sequence_number", NL_LONG, column, false);
    case NL_META_TASK: return nl_field_add(schema, "_task", NL_LONG, column, true);
    default: return nl_field_add(schema, "_sequence_number", NL_LONG, column, true);
    }
}

static void release_opening(void *arg)
{
    opening *open = arg;
    if (!open || --open->holders > 0) return;
    nl_file_scan_close(open->file);
    free(open);
}

static void free_piece(void *arg)
{
    piece *one = arg;
    if (!one) return;
    nl_column_release(one->raw.columns);
    nl_column_release(one->rows);
    release_opening(one->from);
    free(one);
}

static nilas_status open_file(void *arg, nilas_error *err)
{
    opening *open = arg;
    NL_TRY(nl_ctx_check(open->job->ctx, err));
    NL_TRY(nl_file_scan_open(open->job, open->task, &open->file, err));
    return nl_file_scan_start(open->file, open->allowed_bytes, &open->needed_bytes, err);
}

static nilas_status finish_piece(void *arg, nilas_error *err)
{
    piece *one = arg;
    return nl_file_scan_finish(one->from->file, &one->raw, &one->rows, err);
}

static double stored_bytes(const scan *self, size_t task)
{
    return (double)NL_MAX(self->job.plan->tasks[task].data->entry.size_bytes, 1);
}

/* Sets how much of the next file may be fetched ahead. False if there is no room for it yet. */
static bool admit(scan *self, uint64_t *out_bytes)
{
    if (!self->remote) return true;
    uint64_t room = self->job.ctx->memory_bytes / 2;
    double guess =
        stored_bytes(self, self->tasks.items[self->tasks_started]) * NL_MIN(self->needed_share * 2, 1.0);
    *out_bytes =
        self->has_limit ? 0 : (uint64_t)NL_MIN(guess + (double)NL_REMOTE_TAIL_BYTES, (double)room / 8);
    if (self->ahead_bytes && self->ahead_bytes + OPEN_BYTES + *out_bytes > room) return false;
    self->ahead_bytes += OPEN_BYTES + *out_bytes;
    return true;
}

/* Under a limit, the window opens only as files prove to be needed. */
static nilas_status open_ahead(scan *self, nilas_error *err)
{
    size_t window = self->has_limit ? NL_MIN(self->window, self->tasks_pulled + 1) : self->window;
    uint64_t bytes = 0;
    while (self->tasks_started < self->tasks.len && nl_pipeline_len(self->openings) < window &&
           admit(self, &bytes)) {
        opening *open = malloc(sizeof *open);
        NL_TRY_ALLOC(open);
        *open = (opening){.job = &self->job,
                          .task = self->tasks.items[self->tasks_started++],
                          .holders = 1,
                          .allowed_bytes = bytes};
        nilas_status status = nl_pipeline_push(self->openings, open_file, open, err);
        if (status != NILAS_OK) free(open);
        NL_TRY(status);
    }
    return NILAS_OK;
}

static nilas_status next_file(scan *self, nilas_error *err)
{
    void *open = NULL;
    NL_TRY(open_ahead(self, err));
    nilas_status status = nl_pipeline_pop(self->openings, &open, err);
    self->current = open;
    self->tasks_pulled++;
    if (self->remote) {
        self->ahead_bytes -= OPEN_BYTES + self->current->allowed_bytes;
        if (self->current->needed_bytes)
            self->needed_share =
                (double)self->current->needed_bytes / stored_bytes(self, self->current->task);
    }
    if (status == NILAS_OK && self->stats)
        self->stats->files_read += nl_file_scan_opened_file(self->current->file);
    return status;
}

/* Moves one raw batch into the second pipeline, or ends the current file. */
static nilas_status pull(scan *self, nilas_error *err)
{
    nilas_status status;
    if (!self->current) NL_TRY(next_file(self, err));
    piece *one = calloc(1, sizeof *one);
    NL_TRY_ALLOC(one);
    NL_CHECK(nl_file_scan_next(self->current->file, &one->raw, err));
    if (self->stats) self->stats->rows_read += one->raw.examined;
    one->from = self->current;
    if (!one->raw.columns) {
        self->current = NULL;
        goto cleanup;
    }
    one->from->holders++;
    NL_CHECK((one->raw.finished ? nl_pipeline_push_brief : nl_pipeline_push)(self->pieces, finish_piece, one,
                                                                             err));
    one = NULL;
cleanup:
    free_piece(one);
    return status;
}

static void pull_ahead(scan *self)
{
    size_t wanted = self->has_limit ? 1 : (size_t)NL_MIN(self->job.ctx->threads, 8);
    while (self->failure.status == NILAS_OK && nl_pipeline_len(self->pieces) < wanted &&
           (self->current || self->tasks_pulled < self->tasks.len))
        self->failure.status = pull(self, &self->failure);
}

static nilas_status scan_next(nl_stream *stream, nl_column **out, nilas_error *err)
{
    scan *self = (scan *)stream;
    while (self->rows_left > 0 && !*out) {
        pull_ahead(self);
        if (nl_pipeline_len(self->pieces) == 0) {
            if (self->failure.status == NILAS_OK) return NILAS_OK;
            return nl_fail(err, self->failure.status, "%s", self->failure.message);
        }
        void *done = NULL;
        nilas_status status = nl_pipeline_pop(self->pieces, &done, err);
        const nl_column *rows = ((piece *)done)->rows;
        if (status == NILAS_OK && rows->length) {
            int64_t count = NL_MIN((int64_t)rows->length, self->rows_left);
            self->rows_left -= count;
            *out = nl_column_slice(rows, 0, (size_t)count);
            if (!*out) status = nl_no_memory(err);
        }
        free_piece(done);
        NL_TRY(status);
    }
    return NILAS_OK;
}

static void scan_close(nl_stream *stream)
{
    scan *self = (scan *)stream;
    nl_pipeline_free(self->pieces, free_piece);
    nl_pipeline_free(self->openings, release_opening);
    release_opening(self->current);
    nl_deletes_close(self->job.deletes);
    nl_field_free(self->job.schema);
    for (size_t i = 0; i < self->job.parts.len; i++) {
        nl_expr_release(self->job.parts.items[i].filter);
        nl_field_free(self->job.parts.items[i].schema);
    }
    free(self->job.parts.items);
    nl_plan_release(self->job.plan);
    free(self->tasks.items);
    free(self);
}

/* Without a limit every file is needed, so one that cannot be read is refused before any row goes out. */
static nilas_status choose_tasks(scan *self, const nl_scan_options *options, nilas_error *err)
{
    const nl_plan *plan = self->job.plan;
    size_t count = options->tasks ? options->task_count : plan->task_count;
    NL_TRY_ALLOC(NL_VEC_RESERVE(&self->tasks, count + 1));
    for (size_t t = 0; t < count; t++) {
        size_t index = self->tasks.items[self->tasks.len++] = options->tasks ? options->tasks[t] : t;
        if (options->has_limit) continue;
        const nl_task *task = &plan->tasks[index];
        NL_TRY(nl_plan_file_check(task->data, err));
        for (size_t i = 0; i < task->delete_count; i++) NL_TRY(nl_plan_file_check(task->deletes[i], err));
    }
    return NILAS_OK;
}

static nilas_status add_part(void *arg, const nl_expr *filter, nilas_error *err)
{
    nl_scan_job *job = arg;
    NL_TRY_ALLOC(NL_VEC_RESERVE(&job->parts, 1));
    nl_filter_part *part = &job->parts.items[job->parts.len++];
    *part = (nl_filter_part){nl_expr_retain(filter), nl_field_new("filter", NL_STRUCT)};
    NL_TRY_ALLOC(part->schema);
    return nl_expr_add_columns(filter, part->schema, err);
}

nilas_status nl_scan_open(nl_ctx *ctx, const nl_plan *plan, const nl_scan_options *options, nl_stream **out,
                          nilas_error *err)
{
    static const nl_scan_options defaults = {0};
    if (!options) options = &defaults;
    nilas_status status;
    scan *self = calloc(1, sizeof *self);
    NL_TRY_ALLOC(self);
    self->remote = plan->task_count && !nl_path_local(plan->tasks[0].data->location);
    self->window = self->remote ? NL_REMOTE_REQUESTS : NL_MIN((size_t)ctx->threads * 2, MAX_OPEN_FILES);
    self->opener.threads = plan->task_count == 1 ? 1 : self->remote ? NL_REMOTE_REQUESTS : ctx->threads;
    self->needed_share = 1;
    self->has_limit = options->has_limit;
    self->rows_left = options->has_limit ? options->limit : INT64_MAX;
    self->stats = options->stats;
    self->job = (nl_scan_job){
        .ctx = ctx,
        .plan = nl_plan_retain(plan),
        .schema = nl_field_copy(options->schema ? options->schema : plan->metadata->schema->root),
        .limit = self->rows_left,
        .eager_bytes = (int64_t)(ctx->memory_bytes / 2 / EXPANSION / self->window),
    };
    self->stream = (nl_stream){self->job.schema, scan_next, scan_close};
    self->openings = nl_pipeline_new(&self->opener);
    self->pieces = nl_pipeline_new(ctx);
    NL_CHECK_ALLOC(self->job.schema && self->openings && self->pieces);
    NL_CHECK(nl_expr_split(plan->filter, add_part, &self->job, err));
    NL_CHECK(choose_tasks(self, options, err));
    NL_CHECK(nl_deletes_open_tasks(ctx, plan, self->tasks.items, self->tasks.len, &self->job.deletes, err));
    *out = &self->stream;
cleanup:
    if (status != NILAS_OK) scan_close(&self->stream);
    return status;
}

typedef struct counting {
    const nl_plan *plan;
    nl_deletes *deletes;
    NL_VEC(size_t) known; /* Tasks whose data files need not be opened. */
    atomic_llong rows;
} counting;

static nilas_status count_known(void *arg, size_t index, nilas_error *err)
{
    counting *count = arg;
    int64_t rows = 0;
    NL_TRY(nl_task_live_rows(count->deletes, count->plan, count->known.items[index], &rows, err));
    atomic_fetch_add(&count->rows, rows);
    return NILAS_OK;
}

static nilas_status count_batch(void *arg, const nl_column *batch, nilas_error *err)
{
    (void)err;
    atomic_fetch_add(&((counting *)arg)->rows, (long long)batch->length);
    return NILAS_OK;
}

nilas_status nl_scan_count(nl_ctx *ctx, const nl_plan *plan, int64_t *out, nilas_error *err)
{
    nilas_status status;
    counting count = {.plan = plan};
    NL_VEC(size_t) unknown = {0};
    nl_stream *stream = NULL;
    for (size_t i = 0; i < plan->task_count; i++) {
        const nl_task *task = &plan->tasks[i];
        bool known = task->all_match && task->data->entry.record_count > 0 && !nl_task_has_key_deletes(task);
        NL_CHECK_ALLOC(known ? NL_VEC_PUSH(&count.known, i) : NL_VEC_PUSH(&unknown, i));
    }
    NL_CHECK(nl_deletes_open_tasks(ctx, plan, count.known.items, count.known.len, &count.deletes, err));
    nl_ctx readers = {.threads = nl_plan_io_threads(ctx, plan)};
    NL_CHECK(nl_parallel_for(&readers, count.known.len, count_known, &count, err));
    if (unknown.len) {
        char name[] = "";
        nl_scan_options options = {&(nl_field){.name = name, .kind = NL_STRUCT}, unknown.items, unknown.len};
        NL_CHECK(nl_scan_open(ctx, plan, &options, &stream, err));
        NL_CHECK(nl_stream_each(stream, count_batch, &count, err));
    }
    *out = atomic_load(&count.rows);
cleanup:
    nl_stream_close(stream);
    nl_deletes_close(count.deletes);
    free(count.known.items);
    free(unknown.items);
    return status;
}
