#include "formats/input/fetch.h"

#include "io/path.h"
#include "io/remote.h"

/* What a first look reads of the start of a file. */
#define PARQUET_HEAD_BYTES ((uint64_t)4096)
#define TEXT_HEAD_BYTES ((uint64_t)516 << 10)

static bool is_remote(const nl_input_file *file)
{
    return file->spool_fd < 0 && !file->piece && !nl_path_local(file->name);
}

void nl_input_file_let_go(nl_input_file *file)
{
    nl_file_close(file->fetched);
    file->fetched = NULL;
}

/* Makes `fetched` hold the file's end and its first `head_bytes`. */
static nilas_status fetch(nl_ctx *ctx, nl_input_file *file, uint64_t head_bytes, nilas_error *err)
{
    bool whole = file->size <= head_bytes + NL_REMOTE_TAIL_BYTES;
    nl_open_wishes wishes = {.tail_bytes = whole ? NL_REMOTE_PART_BYTES : 0};
    if (!file->fetched) NL_TRY(nl_file_open_as(ctx, file->name, wishes, &file->fetched, err));
    return nl_file_prefetch(file->fetched, &(nl_range){0, NL_MIN(head_bytes, file->fetched->size)}, 1, err);
}

typedef struct examination {
    nl_input_files *files;
    bool whole;        /* All remote files fit in memory. */
    size_t kept_count; /* Of the first files, what was fetched stays for the pass. */
} examination;

static uint64_t head_bytes(const examination *work, const nl_input_file *file)
{
    /* The pass has to wait for a large file only in part. */
    if (work->whole && file->size <= NL_REMOTE_PART_BYTES) return file->size;
    return nl_input_format_of_name(file->name, NULL) == NL_INPUT_PARQUET ? PARQUET_HEAD_BYTES
                                                                         : TEXT_HEAD_BYTES;
}

static uint64_t examined_bytes(const examination *work, const nl_input_file *file)
{
    return is_remote(file) ? NL_MIN(file->size, head_bytes(work, file) + NL_REMOTE_TAIL_BYTES) : 0;
}

static nilas_status examine_one(void *arg, size_t index, nilas_error *err)
{
    const examination *work = arg;
    nl_input_file *file = &work->files->list.items[index];
    NL_TRY(nl_ctx_check(work->files->ctx, err));
    if (is_remote(file)) NL_TRY(fetch(work->files->ctx, file, head_bytes(work, file), err));
    nilas_status status = nl_input_examine(work->files, file, err);
    if (index >= work->kept_count) nl_input_file_let_go(file);
    return status;
}

nilas_status nl_input_examine_all(nl_input_files *files, nilas_error *err)
{
    const size_t budget = files->ctx->memory_bytes;
    uint64_t remote_bytes = 0;
    for (size_t i = 0; i < files->list.len; i++)
        remote_bytes += is_remote(&files->list.items[i]) ? files->list.items[i].size : 0;
    examination work = {files, remote_bytes <= budget / 2};
    for (uint64_t bytes = 0; work.kept_count < files->list.len; work.kept_count++) {
        bytes += examined_bytes(&work, &files->list.items[work.kept_count]);
        if (!work.whole && bytes > budget / 4) break;
    }
    if (!remote_bytes) return nl_parallel_for(files->ctx, files->list.len, examine_one, &work, err);
    /* Examining takes about a megabyte, beside what was fetched. */
    size_t threads = NL_MIN(budget >> 21, (size_t)2 * NL_REMOTE_REQUESTS);
    return nl_parallel_for(&(nl_ctx){.threads = NL_MAX((int)threads, files->ctx->threads)}, files->list.len,
                           examine_one, &work, err);
}

typedef struct fetching {
    nl_ctx *ctx;
    nl_input_file *file;
    uint64_t bytes;
} fetching;

static nilas_status run_fetching(void *arg, nilas_error *err)
{
    const fetching *one = arg;
    return fetch(one->ctx, one->file, one->bytes, err);
}

static nilas_status start_next(nl_input_fetcher *fetcher, nl_input_files *files, uint64_t bytes,
                               nilas_error *err)
{
    if (!fetcher->pipeline) fetcher->waiting.threads = NL_REMOTE_REQUESTS;
    if (!fetcher->pipeline) NL_TRY_ALLOC(fetcher->pipeline = nl_pipeline_new(&fetcher->waiting));
    fetching *one = malloc(sizeof *one);
    NL_TRY_ALLOC(one);
    *one = (fetching){files->ctx, &files->list.items[fetcher->started], bytes};
    nilas_status status = nl_pipeline_push(fetcher->pipeline, run_fetching, one, err);
    if (status != NILAS_OK) free(one);
    fetcher->bytes += bytes;
    return status;
}

nilas_status nl_input_fetcher_wait(nl_input_fetcher *fetcher, nl_input_files *files, size_t index,
                                   nilas_error *err)
{
    const uint64_t room = files->ctx->memory_bytes / 4;
    if (index) nl_input_file_let_go(&files->list.items[index - 1]);
    for (; fetcher->started < NL_MIN(files->list.len, index + NL_REMOTE_REQUESTS); fetcher->started++) {
        const nl_input_file *file = &files->list.items[fetcher->started];
        if (!is_remote(file)) continue;
        /* Its reader fetches the rest of a large file. */
        uint64_t bytes = NL_MIN(file->size, room / 4);
        if (fetcher->bytes + bytes > room) break;
        NL_TRY(start_next(fetcher, files, bytes, err));
    }
    if (!is_remote(&files->list.items[index])) return NILAS_OK;
    void *one = NULL;
    nilas_status status = nl_pipeline_pop(fetcher->pipeline, &one, err);
    fetcher->bytes -= ((fetching *)one)->bytes;
    free(one);
    return status;
}

void nl_input_fetcher_stop(nl_input_fetcher *fetcher)
{
    nl_pipeline_free(fetcher->pipeline, free);
    *fetcher = (nl_input_fetcher){0};
}
